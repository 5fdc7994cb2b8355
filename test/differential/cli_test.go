package differential

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/partita-log/partita/test/broker"
)

// testCommandLine runs the scripts of Partita's client commands against Apache Kafka.
func testCommandLine(t *testing.T, kafkaAddr string) {
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-run=^TestClientScripts$",
		"./internal/tools/cli")
	cmd.Dir = broker.Repository()
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.Env = append(os.Environ(), "PARTITA_TEST_BROKERS="+kafkaAddr)
	if err := broker.Run(cmd); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
}
