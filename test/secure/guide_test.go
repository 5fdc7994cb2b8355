package secure

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")
	address    = regexp.MustCompile(`127\.0\.0\.1:\d+`)
)

const (
	// The nodes must not outlive the script, however it ends.
	prologue = `trap 'kill -9 $(jobs -p); wait; tail -n 20 node-*.log' EXIT
tool() { java -XX:TieredStopAtLevel=1 -Dorg.apache.logging.log4j.level=ERROR "org.apache.kafka.tools.$@"; }
kafka-topics.sh() { tool TopicCommand "$@"; }
kafka-acls.sh() { tool AclCommand "$@"; }
`
	// This checks what the guide says of renewal, on both ports of a node, and of Kafka's ACL tool
	// and an auditor's ACLs.
	epilogue = `for port in 127.0.0.1:9092 127.0.0.1:9192; do
  until openssl s_client -connect $port < /dev/null 2> /dev/null | openssl x509 | cmp -s - node-1.pem; do
    sleep 0.2
  done
done
echo renewed

export PARTITA_TLS_CA=ca.pem PARTITA_SASL_USER=admin PARTITA_SASL_PASSWORD_FILE=admin.password
partita acl list --topic orders
kafka-acls.sh --bootstrap-server 127.0.0.1:9092 --command-config admin.properties \
  --remove --force --deny-principal 'User:*' --operation Delete --topic orders
partita acl list --topic orders | grep deny || echo removed

partita user create doctor --password-file shop.password
audit() {
  PARTITA_SASL_USER=doctor PARTITA_SASL_PASSWORD_FILE=shop.password partita doctor --sample --fail-on never --json
}
audit | grep -c 'was denied'
partita doctor --acls | grep '^  partita acl' | sh -e
audit > audit.json
grep 'was denied' audit.json || { grep -q '"topic_count":[1-9].*"group_count":1' audit.json && echo audited; }
`
)

// TestGuide runs every shell block of docs/guide/security.md, with free ports in place of the page's.
func TestGuide(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(broker.Repository(), "docs/guide/security.md"))
	testutil.Must(t, err)
	var script strings.Builder
	for _, block := range shellBlock.FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	move := portMover(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*testutil.Patience)
	defer cancel()
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, "bash", "-euc",
		address.ReplaceAllStringFunc(prologue+script.String()+epilogue, move))
	cmd.Dir = t.TempDir()
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.Env = []string{
		"PATH=" + pathWithPartita(t), "CLASSPATH=" + harness.Jars(t).Classpath(), "PARTITA_BROKERS=" + move("unused"),
	}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, testutil.Patience
	if err := broker.Run(cmd); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	for _, want := range []string{
		`^shop +SCRAM-SHA-256,SCRAM-SHA-512$`, `^User:shop +allow +read +group +prefixed +shop +\*$`, `^first order$`,
		`^Topic: orders\b.*ReplicationFactor: 3`,
		`denied a request.* principal=User:shop .*operation=CREATE resource=TOPIC name=invoices`,
		`^kcat read: first order$`, `^renewed$`,
		`\(principal=User:shop, host=\*, operation=WRITE, permissionType=ALLOW\)`,
		`^User:\* +deny +delete +topic +literal +orders +\*$`, `^removed$`, `^audited$`,
	} {
		if !regexp.MustCompile("(?m)" + want).Match(output.Bytes()) {
			t.Errorf("no match for %s in:\n%s", want, &output)
		}
	}
	checkNoPasswordShows(t, cmd.Dir, output.Bytes())
}

// portMover gives each address a free one of its own.
func portMover(t *testing.T) func(string) string {
	moved := map[string]string{}
	return func(from string) string {
		if moved[from] == "" {
			to, release, err := broker.ReserveAddr()
			testutil.Must(t, err)
			t.Cleanup(release)
			moved[from] = to
		}
		return moved[from]
	}
}

// checkNoPasswordShows searches the commands' output, and the nodes' logs and metadata.
func checkNoPasswordShows(t *testing.T, dir string, output []byte) {
	cmd := exec.CommandContext(t.Context(), "grep", "-rlF", "-f", "admin.password", "-f", "shop.password", "-",
		"node-1.log", "node-2.log", "node-3.log", "data-1")
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(output)
	if found, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("a password shows in: %s", found)
	}
}
