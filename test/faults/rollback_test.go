//go:build linux

package faults

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// Where a bbolt meta page has its root and its transaction's id.
const metaRootAt, metaTxAt = 32, 64

// flipMetaBit changes one bit in the newer or the older meta page of a table.
func flipMetaBit(t *testing.T, node *broker.Broker, table string, newer bool, at int) {
	path := filepath.Join(node.DataDir, table)
	data, err := os.ReadFile(path)
	testutil.Must(t, err)
	page := os.Getpagesize()
	secondIsNewer := binary.NativeEndian.Uint64(data[page+metaTxAt:]) > binary.NativeEndian.Uint64(data[metaTxAt:])
	if secondIsNewer == newer {
		at += page
	}
	data[at] ^= 2
	testutil.Must(t, os.WriteFile(path, data, 0o600))
}

// onceFlags gives a node's next start the flags that are in a file.
type onceFlags string

func newOnceFlags(t *testing.T) onceFlags { return onceFlags(filepath.Join(t.TempDir(), "flags")) }

func (f onceFlags) wrapper() []string {
	return []string{"sh", "-c", `flags=$(cat "$0" 2>/dev/null); rm -f "$0"; exec "$@" $flags`, string(f)}
}

func (f onceFlags) start(t *testing.T, node *broker.Broker, flags string) {
	testutil.Must(t, os.WriteFile(string(f), []byte(flags), 0o600))
	testutil.Must(t, node.Start(t.Context()))
}

func wantRefusal(t *testing.T, node *broker.Broker, parts ...string) {
	t.Helper()
	for range 2 { // a supervisor starts it again
		err := node.Start(t.Context())
		if err == nil {
			t.Fatalf("node %d has started", node.ID)
		}
		for _, part := range parts {
			if !strings.Contains(lastLine(node), part) {
				t.Fatalf("want %q at the end of: %v", part, err)
			}
		}
	}
}

// wantRecords waits until a topic has one record in each of its partitions.
func wantRecords(t *testing.T, node *broker.Broker, topic string, partitions int) {
	t.Helper()
	admin := harness.Admin(t, node.Addr)
	testutil.Eventually(t, func() error {
		ends, err := admin.ListEndOffsets(t.Context(), topic)
		if err := errors.Join(err, ends.Error()); err != nil {
			return err
		}
		for p := range int32(partitions) {
			if end := ends[topic][p].Offset; end != 1 {
				return fmt.Errorf("partition %d ends at %d", p, end)
			}
		}
		return nil
	})
}

func testLoneRollback(t *testing.T, binary string) {
	flags := newOnceFlags(t)
	node, err := broker.StartPartita(t.Context(), binary, broker.Options{Dir: t.TempDir(), Wrapper: flags.wrapper()})
	testutil.Must(t, err)
	t.Cleanup(node.Close)
	client := manualClient(t, node.Addr)
	harness.CreateTopic(t, node.Addr, steadyTopic, 1, nil)
	testutil.Must(t, send(t, client, 0, []byte("acknowledged")))

	for _, table := range []string{"metadata.db", "manifest.db"} {
		for _, firstRelease := range []bool{false, true} {
			// The topic's creation is the last entry, and the manifest's last change is that of a clean stop.
			topic := fmt.Sprint(table, "-", firstRelease)
			harness.CreateTopic(t, node.Addr, topic, 1, nil)
			if table == "metadata.db" {
				node.Kill()
			} else {
				testutil.Must(t, node.Stop())
			}
			if firstRelease { // which kept no receipts
				testutil.Must(t, os.Remove(filepath.Join(node.DataDir, table+".last")))
			}
			flipMetaBit(t, node, table, true, metaTxAt)
			wantRefusal(t, node, table+" would forget what it has confirmed", "--mend-tables")
			flags.start(t, node, "--mend-tables")
			topics, err := harness.Admin(t, node.Addr).ListTopics(t.Context())
			testutil.Must(t, errors.Join(err, unless(topics.Has(topic), "the last topic is gone")))
			wantRecords(t, node, steadyTopic, 1)
		}
		node.Kill()
		flipMetaBit(t, node, table, false, metaRootAt)
		testutil.Must(t, node.Start(t.Context()))
		wantRecords(t, node, steadyTopic, 1)
	}
}

func testMemberRollback(t *testing.T, binary string) {
	flags := newOnceFlags(t)
	cluster := startCluster(t, binary, broker.ClusterOptions{Nodes: 3, Adjust: func(id int32, opts *broker.Options) {
		if id == 3 {
			opts.Wrapper = flags.wrapper()
		}
	}})
	node := cluster.Node(3)
	harness.CreateTopic(t, node.Addr, steadyTopic, 1, nil)
	testutil.Must(t, send(t, manualClient(t, cluster.Addrs()...), 0, []byte("acknowledged")))
	for _, remedy := range []func(){
		func() { flags.start(t, node, "--mend-tables") },
		func() {
			testutil.Must(t, os.Rename(node.DataDir, node.DataDir+".aside"))
			testutil.Must(t, node.Start(t.Context()))
		},
	} {
		testutil.Must(t, node.Stop())
		flipMetaBit(t, node, "metadata.db", true, metaRootAt)
		wantRefusal(t, node, "metadata.db would forget", "--mend-tables", "start with an empty one")
		remedy()
		testutil.Eventually(t, func() error {
			_, err := whole(t.Context(), cluster)
			return err
		})
		wantRecords(t, node, steadyTopic, 1)
	}
}
