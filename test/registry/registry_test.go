// Package registry_test reads what Confluent's serializers write, through Apicurio Registry.
package registry_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
)

var enabled = flag.Bool("registry", false, "run the test with a real schema registry")

// Maven Central has this release as a program that runs by itself.
const apicurio = "2.3.1.Final"

func TestRealRegistry(t *testing.T) {
	if !*enabled {
		t.Skip("needs -registry")
	}
	registry := startApicurio(t)
	node := harness.StartSubject(t, nil)
	binary := testutil.Get(broker.BuildPartita(t.Context(), t.TempDir()))
	partita := func(input []byte, args ...string) []byte {
		var output, remarks bytes.Buffer
		cmd := exec.CommandContext(t.Context(), binary, append(args, "--brokers", node.Addr)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &output, &remarks
		if err := broker.Run(cmd); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, &remarks)
		}
		return output.Bytes()
	}
	driver.WriteWithSchemas(t, node.Addr, registry)

	for topic, want := range map[string]string{
		"avro": `"ab" {"id":"00000000-0000-0000-0000-000000000001","total":{"amount":-12.50},` +
			`"paid":"2026-01-31T09:30:00.000Z","note":null,"due":"2026-01-31","tags":{"a":[1,2]}}`,
		"avro-bytes":         ` "/wABAg=="`,
		"protobuf":           ` {"order_id":"o-1","count":0}`,
		"protobuf-nested":    ` {"item":{"sku":"s"},"at":"2026-01-31T09:30:00Z","cents":"1152921504606846976"}`,
		"protobuf-map":       ` {"counts":{"s":2}}`,
		"protobuf-after-map": ` {"sku":"s"}`,
		"json":               ` {"name":"Zoë"}`,
	} {
		decoded := partita(nil, "consume", topic, "--until-end", "--json", "--schema-registry", registry)
		var record struct {
			Key   json.RawMessage `json:"key_decoded"`
			Value json.RawMessage `json:"value_decoded"`
		}
		testutil.Must(t, json.Unmarshal(decoded, &record))
		if got := fmt.Sprintf("%s %s", record.Key, record.Value); got != want {
			t.Errorf("got %swant %s", decoded, want)
		}

		partita(decoded, "produce", topic+"-copy", "--from-json")
		original := partita(nil, "consume", topic, "--until-end", "--json")
		copied := partita(nil, "consume", topic+"-copy", "--until-end", "--json")
		testutil.Equal(t, strings.Replace(string(copied), "-copy", "", 1), string(original))
	}
}

// startApicurio returns the address of its Confluent-compatible API. It keeps its schemas in memory.
func startApicurio(t *testing.T) string {
	home, err := broker.Cached("apicurio", []byte(apicurio), func(dir string) error {
		archive := filepath.Join(dir, "apicurio-registry-app-"+apicurio+"-all.tar.gz")
		for _, step := range [][]string{
			{
				"mvn", "-q", "-B", "dependency:copy", "-DoutputDirectory=" + dir,
				"-Dartifact=io.apicurio:apicurio-registry-app:" + apicurio + ":tar.gz:all",
			},
			{"tar", "-xzf", archive, "-C", dir},
		} {
			if out, err := exec.CommandContext(t.Context(), step[0], step[1:]...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", step[0], err, out)
			}
		}
		return os.Remove(archive)
	})
	testutil.Must(t, err)
	listener := testutil.Get(net.Listen("tcp", "127.0.0.1:0"))
	port := listener.Addr().(*net.TCPAddr).Port
	testutil.Must(t, listener.Close())

	var log bytes.Buffer
	cmd := exec.Command("java", "-XX:TieredStopAtLevel=1", "-Xmx512m",
		"-Dquarkus.http.host=127.0.0.1", fmt.Sprint("-Dquarkus.http.port=", port),
		"-jar", filepath.Join(home, "apicurio-registry-app-"+apicurio+"-runner.jar"))
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &log, &log
	process := testutil.Get(broker.Spawn(cmd))
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("%s", log.Bytes()[max(0, log.Len()-3000):])
		}
	})
	address := fmt.Sprintf("http://127.0.0.1:%d/apis/ccompat/v6", port)
	testutil.Must(t, testutil.Poll(5*time.Minute, func() error {
		reply, err := http.Get(address + "/subjects")
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("the registry answers %s", reply.Status)
		}
		return nil
	}))
	return address
}
