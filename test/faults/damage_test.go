//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// spot is a byte of a data file.
type spot struct {
	file     string
	position int
}

// findStored returns where a node's data files have some bytes. The node may be running.
func findStored(dataDir string, wanted []byte) (spots []spot) {
	for _, file := range testutil.Get(filepath.Glob(filepath.Join(dataDir, datafile.Folder, "*"))) {
		content, _ := os.ReadFile(file) // one that has just been repacked has nothing
		if position := bytes.Index(content, wanted); position >= 0 {
			spots = append(spots, spot{file, position})
		}
	}
	return spots
}

func (s spot) overwrite(skip int, with ...byte) error {
	file, err := os.OpenFile(s.file, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(with, int64(s.position+skip))
	return errors.Join(err, file.Close())
}

// fetchBatch returns the batch that holds an offset.
func (r *run) fetchBatch(p partition, offset int64) (raw []byte) {
	r.await("the leader gives a batch", func() error {
		request := kmsg.NewPtrFetchRequest()
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.number, offset, 1
		request.Topics = []kmsg.FetchRequestTopic{{
			Topic: p.topic, TopicID: r.before.partitions[p].topicID,
			Partitions: []kmsg.FetchRequestTopicPartition{wanted},
		}}
		for _, node := range r.cluster.Nodes {
			if reply, err := request.RequestWith(r.ctx, node); err == nil && len(reply.Topics) > 0 {
				raw = append(raw, reply.Topics[0].Partitions[0].RecordBatches...)
			}
			if h, err := batch.ParseHeader(raw); err == nil {
				raw = raw[:h.Size]
				return nil
			}
		}
		return fmt.Errorf("no node has given offset %d of %v", offset, p)
	})
	return raw
}

// flipBit damages a batch that the group has left behind, so that only the scrub can find it. The node is stopped
// for that, because it finishes its journal file then: the scrub reads no other.
func (r *run) flipBit() string {
	p := pick(r, r.load.partitions)
	if r.bucket != nil {
		p.topic = plainTopic // the others have let go of such a batch
	}
	at := r.before.partitions[p]
	node := r.cluster.Node(pick(r, at.Replicas))
	offset := r.fault.random.Int64N(1 + r.load.promised()[p]/2)
	raw := r.fetchBatch(p, offset)
	bit := r.fault.random.IntN(8 * len(raw))
	detail := fmt.Sprintf("bit %d of the batch at offset %d of %v on node %d, under leader %d",
		bit, offset, p, node.ID, at.Leader)

	testutil.Must(r.t, node.Stop())
	spots := findStored(node.DataDir, raw)
	testutil.Must(r.t, unless(len(spots) > 0, "no file has "+detail))
	for _, s := range spots {
		testutil.Must(r.t, s.overwrite(bit/8, raw[bit/8]^1<<(bit%8)))
	}
	testutil.Must(r.t, node.Start(r.ctx))
	r.await("the node has a good copy again", func() error {
		return unless(len(findStored(node.DataDir, raw)) > 0, "it has not healed "+detail)
	})
	return detail
}

// librdkafka checks no checksum, and must neither be given the batch nor pass over it.
func TestKcatGetsNoDamagedByte(t *testing.T) {
	binary := testutil.Get(broker.BuildPartita(t.Context(), t.TempDir()))
	node := testutil.Get(broker.StartPartita(t.Context(), binary, broker.Options{Dir: t.TempDir()}))
	t.Cleanup(node.Close)
	harness.CreateTopic(t, node.Addr, "orders", 1, nil)
	producer := harness.Client(t, node.Addr, kgo.DefaultProduceTopic("orders"),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	for _, value := range []string{"first", "amount=100", "third"} {
		testutil.Must(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	testutil.Must(t, node.Stop())
	testutil.Must(t, findStored(node.DataDir, []byte("amount=100"))[0].overwrite(len("amount="), '9'))
	testutil.Must(t, node.Start(t.Context()))

	kcat := func(from string, limit time.Duration) string {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		command := exec.CommandContext(ctx, "kcat", "-b", node.Addr, "-C", "-t", "orders", "-o", from, "-e", "-u", "-q")
		out, err := command.Output()
		return fmt.Sprintf("%v, ended well: %t", strings.Fields(string(out)), err == nil)
	}
	// Unless a repack has found the damage by now, this fetch does. Its reply breaks off, and kcat gives up.
	const stopsAtTheDamage = "[first], ended well: false"
	if got := kcat("beginning", 10*time.Second); got != stopsAtTheDamage {
		testutil.Equal(t, got, "[], ended well: false")
		testutil.Equal(t, kcat("beginning", 10*time.Second), stopsAtTheDamage)
	}
	testutil.Equal(t, kcat("2", time.Minute), "[third], ended well: true")
	out, err := exec.CommandContext(t.Context(), binary, "repair", "orders", "--accept-loss", "--brokers", node.Addr).
		CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	testutil.Equal(t, kcat("beginning", time.Minute), "[first third], ended well: true")
}
