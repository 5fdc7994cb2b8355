package secure

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// Every password has this in it, so that a test can search for all of them.
const secretMark = "s3cret"

const user, password = "alice", "alice-" + secretMark

// certificates is a directory with what testdata/certificates.sh makes.
type certificates string

func (c certificates) path(name string) string { return filepath.Join(string(c), name) }

func makeCertificates(t *testing.T, kinds ...string) certificates {
	script, err := filepath.Abs("testdata/certificates.sh")
	testutil.Must(t, err)
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{script}, kinds...)...)
	cmd.Dir = t.TempDir()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return certificates(cmd.Dir)
}

// start runs Partita or Apache Kafka with a listener of each kind. The SSL one wants a client certificate.
func start(t *testing.T, partita bool, files certificates, settings harness.Settings) *broker.Broker {
	options := broker.Options{
		Dir: t.TempDir(), Heap: "384m",
		Settings: harness.Settings{
			"listener.name.ssl.ssl.client.auth":                    "required",
			"listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-256",
			"group.initial.rebalance.delay.ms":                     "0",
			"offsets.topic.num.partitions":                         "1",
		},
		Security: broker.Security{
			Protocols: []string{"SSL", "SASL_PLAINTEXT", "SASL_SSL"}, Users: map[string]string{user: password},
			KeyStore: files.path("broker-store.pem"), TrustStore: files.path("ca.pem"),
		},
	}
	maps.Copy(options.Settings, settings)
	var b *broker.Broker
	var err error
	if partita {
		b, err = broker.StartPartita(t.Context(), buildPartita(t), options)
	} else {
		b, err = broker.StartKafka(t.Context(), harness.Jars(t), options)
	}
	testutil.Must(t, err)
	t.Cleanup(func() {
		defer b.Close()
		if err := b.Crashed(); err != nil {
			t.Error(err)
		}
	})
	return b
}

var binaryDir string

func TestMain(m *testing.M) {
	var err error
	binaryDir, err = os.MkdirTemp("", "partita-secure")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

var built = sync.OnceValues(func() (string, error) { return broker.BuildPartita(context.Background(), binaryDir) })

func buildPartita(t *testing.T) string {
	binary, err := built()
	testutil.Must(t, err)
	return binary
}

func pathWithPartita(t *testing.T) string {
	return filepath.Dir(buildPartita(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
}
