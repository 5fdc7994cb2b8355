package secure

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// withACLs lets the open listener's user do everything, and others whatever no ACL covers.
var withACLs = harness.Settings{
	"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
	"super.users":                    "User:ANONYMOUS",
	"allow.everyone.if.no.acl.found": "true",
}

// TestCommands runs the same scripts against Partita and Apache Kafka.
func TestCommands(t *testing.T) {
	t.Parallel()
	files := makeCertificates(t, "java")
	t.Run("partita", func(t *testing.T) {
		t.Parallel()
		runScripts(t, start(t, true, files, withACLs), files, "login", "acl")
	})
	t.Run("kafka", func(t *testing.T) {
		t.Parallel()
		runScripts(t, start(t, false, files, withACLs), files, "login", "acl")
	})
}

// runScripts gives scripts each listener's address under its protocol's name, $SILENT for one that never answers,
// and the certificates in $C.
func runScripts(t *testing.T, b *broker.Broker, files certificates, dirs ...string) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.Must(t, err)
	t.Cleanup(func() { silent.Close() })
	variables := []string{
		"PATH=" + pathWithPartita(t), "C=" + string(files), "PARTITA_BROKERS=" + b.Addr, "PLAINTEXT=" + b.Addr,
		"SILENT=" + silent.Addr().String(),
	}
	for protocol, addr := range b.Secure {
		variables = append(variables, protocol+"="+addr,
			protocol+"_BY_NAME="+strings.Replace(addr, "127.0.0.1", "localhost", 1))
	}
	var scripts []string
	for _, dir := range dirs {
		found, err := filepath.Glob(filepath.Join("testdata", dir, "*.txtar"))
		testutil.Must(t, err)
		scripts = append(scripts, found...)
	}
	testscript.Run(t, testscript.Params{
		Files: scripts,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, variables...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": statusCommand, "expand": expandCommand},
	})
}

// status N ARGS runs partita, which must end with status N and show no secret.
func statusCommand(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec("partita", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
	if shown := ts.ReadFile("stdout") + ts.ReadFile("stderr"); strings.Contains(shown, secretMark) ||
		strings.Contains(shown, "PRIVATE KEY") {
		ts.Fatalf("a secret shows")
	}
}

// expand FILE... replaces the variables in files.
// ${<NAME} stands for a file in $C, with its lines continued as in a properties file.
func expandCommand(ts *testscript.TestScript, _ bool, args []string) {
	for _, file := range args {
		text := os.Expand(ts.ReadFile(file), func(name string) string {
			if included, ok := strings.CutPrefix(name, "<"); ok {
				return strings.ReplaceAll(strings.TrimSpace(ts.ReadFile(filepath.Join(ts.Getenv("C"), included))), "\n",
					" \\\n  ")
			}
			return ts.Getenv(name)
		})
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text), 0o600))
	}
}
