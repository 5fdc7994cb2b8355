//go:build linux

// Package packages_test builds this machine's .deb and archive, and runs the broker from them outside the checkout.
package packages_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var complaint strings.Builder
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Stderr = dir, &complaint
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", args, err, output, &complaint)
	}
	return string(output)
}

// find returns the last group of the pattern's first match.
func find(t *testing.T, text, pattern string) string {
	t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %s in:\n%s", pattern, text)
	}
	return match[len(match)-1]
}

func TestPackages(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "with space")
	sums := run(t, ".", "../../deploy/package", "-q", "-o", dir, "linux/"+runtime.GOARCH)
	deb, archive := find(t, sums, `\S+\.deb$`), find(t, sums, `(\S+)\.tar\.gz$`)
	run(t, dir, "sha256sum", "--check", "SHA256SUMS")
	run(t, dir, "dpkg-deb", "--raw-extract", deb, "root")
	run(t, dir, "tar", "-xzf", archive+".tar.gz")
	run(t, dir, "cmp", "root/usr/bin/partita", archive+"/partita")
	root := filepath.Join(dir, "root")
	file := func(name string) string { return run(t, root, "cat", name) }

	version := find(t, run(t, root, "usr/bin/partita", "version"), `\S+$`)
	find(t, file("DEBIAN/control"), `^Version: `+regexp.QuoteMeta(strings.Replace(version, "-", "~", 1))+`$`)
	find(t, file("usr/share/bash-completion/completions/partita"), `__start_partita`)
	find(t, file("usr/share/doc/partita/THIRD-PARTY"), `^==== go.etcd.io/raft/v3: LICENSE`)
	for _, script := range []string{"postinst", "prerm", "postrm"} {
		run(t, root, "sh", "-n", "DEBIAN/"+script)
	}

	unit := file("usr/lib/systemd/system/partita.service")
	settings, state := find(t, unit, `^ExecStart=.* --config (\S+)$`), "/var/lib/"+find(t, unit, `^StateDirectory=(.*)`)
	find(t, file("DEBIAN/conffiles"), "^"+settings+"$")
	find(t, file("."+settings), "^log.dirs="+state+"$")
	if _, err := os.Stat(root + "/var"); err == nil {
		t.Error("the package owns something under /var, which dpkg would remove with it")
	}

	// The unit's own command line, under root.
	start := strings.Fields(strings.ReplaceAll(" "+find(t, unit, `^ExecStart=(.*)`), " /", " ./"))
	serve(t, root, start, "echo packaged | usr/bin/partita produce t")

	// A node refuses to start with a certificate that other nodes would not take.
	for range 2 {
		run(t, ".", "../../deploy/cluster-certificate", filepath.Join(root, "tls"))
	}
	serve(t, root, append(start, "--cluster-listen=127.0.0.1:0", "--set=cluster.ssl.keystore.location=tls/tls.crt",
		"--set=cluster.ssl.key.location=tls/tls.key", "--set=cluster.ssl.truststore.location=tls/ca.crt"),
		"usr/bin/partita consume t --until-end | grep -x packaged")
}

// serve starts a broker with its data and ports moved, runs a client's shell command, and stops the
// broker as systemd does.
func serve(t *testing.T, root string, start []string, client string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	broker := exec.CommandContext(ctx, start[0],
		append(start[1:], "--data", "data", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")...)
	broker.Dir = root
	log, err := broker.StderrPipe()
	if err == nil {
		err = broker.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var logged string
	for lines := bufio.NewScanner(log); !strings.Contains(logged, "msg=ready") && lines.Scan(); {
		logged += lines.Text() + "\n"
	}
	t.Setenv("PARTITA_BROKERS", find(t, logged, `msg=ready listen=(\S+)`))
	run(t, root, "sh", "-c", client)
	if err := broker.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := broker.Wait(); err != nil {
		t.Errorf("SIGTERM ended the broker with %v, which systemd counts as a failure", err)
	}
}
