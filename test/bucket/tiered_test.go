package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
	"github.com/partita-log/partita/test/internal/raw"
)

const (
	orders = "orders"
	// orderMark begins each value of orders, and occurs nowhere else.
	orderMark = "<order>"
)

// written is the one partition of orders.
type written struct {
	committed []*kgo.Record // each with a later time than the one before
	end       int64
}

func (s site) testTiered(t *testing.T) {
	c := s.startTiered(t, "tiered")
	w := c.writeAcrossALeaderKill(t)
	c.replaceTheFirstLeader(t, w)

	pool := harness.NewPool(t, 16)
	pool.Run("franz-go", func(t *testing.T) { c.readWithFranz(t, w) })
	pool.Run("librdkafka", func(t *testing.T) { c.readWithKcat(t, w) })
	pool.Run("java", func(t *testing.T) { c.readWithJava(t, w) })
	pool.Run("kafka-get-offsets", func(t *testing.T) { c.lookUp(t, w) })
	pool.Run("share group", func(t *testing.T) { c.share(t, w) })
	pool.Run("resize", c.keepsOrderThroughAResize)
	pool.Run("refusals", func(t *testing.T) { s.refusesToStart(t, "tiered") })
	pool.Run("objects follow the bytes", s.objectsFollowTheBytes)
	pool.Wait()
	t.Run("deletion", c.erasesADeletedTopic)
}

// writeAcrossALeaderKill aborts and commits a transaction on each side of the kill, which comes before their upload.
func (c *tiered) writeAcrossALeaderKill(t *testing.T) (w written) {
	harness.CreateTopic(t, c.Nodes[0].Addr, orders, 1, tieredTopic)
	producer := c.client(t, kgo.TransactionalID("writer"), kgo.DefaultProduceTopic(orders))
	transact := func(end kgo.TransactionEndTry) {
		var records []*kgo.Record
		now := time.Now().Add(10 * time.Millisecond)
		for range 20 {
			now = now.Add(time.Millisecond)
			value := fmt.Appendf(nil, "%s%d-%t", orderMark, now.UnixMilli(), end)
			records = append(records, &kgo.Record{Value: value, Timestamp: now})
		}
		time.Sleep(time.Until(now)) // markers have the broker's time, and a look-up finds them too
		testutil.Must(t, producer.BeginTransaction())
		testutil.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		testutil.Must(t, producer.EndTransaction(t.Context(), end))
		if end == kgo.TryCommit {
			w.committed = append(w.committed, records...)
		}
	}
	transact(kgo.TryCommit)
	awaitOffloaded(t, c.admin, orders)
	transact(kgo.TryAbort)
	transact(kgo.TryCommit)
	c.Node(c.placement(t).Leader).Kill()
	transact(kgo.TryAbort)
	transact(kgo.TryCommit)
	w.end = w.committed[len(w.committed)-1].Offset + 2 // with the marker
	testutil.Eventually(t, func() error {
		stable, err := c.admin.ListCommittedOffsets(t.Context(), orders)
		if got := stable[orders][0].Offset; err == nil && got != w.end {
			return fmt.Errorf("the last stable offset is %d, not %d", got, w.end)
		}
		return err
	})
	awaitOffloaded(t, c.admin, orders)
	return w
}

func (c *tiered) placement(t *testing.T) kadm.PartitionDetail {
	return testutil.Get(c.admin.ListTopics(t.Context(), orders))[orders].Partitions[0]
}

// replaceTheFirstLeader leaves a leader that has never held a record of the topic.
func (c *tiered) replaceTheFirstLeader(t *testing.T, w written) {
	at := c.placement(t)
	fresh := c.Node(at.Replicas[0])
	testutil.Equal(t, fresh.Pid(), 0)
	want := c.knowledge(t, c.Node(at.Leader), w, at.LeaderEpoch)
	testutil.Must(t, fresh.Wipe())
	testutil.Must(t, c.Start(t.Context()))
	testutil.Eventually(t, func() error {
		_, err := c.admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{orders: {0: {}}})
		if now := c.placement(t); now.Leader != fresh.ID {
			return errors.Join(err, fmt.Errorf("the partition has %+v", now))
		}
		return nil
	})
	testutil.DeepEqual(t, c.knowledge(t, fresh, w, at.LeaderEpoch), want)
	testutil.Equal(t, len(want.aborts), 2)
	testutil.Equal(t, len(want.producers), 1)
	testutil.DeepEqual(t, filesWith(fresh.DataDir, orderMark), nil)
}

// knowledge is what a leader tells of its log, apart from the records.
type knowledge struct {
	producers []string
	epochEnds []int64
	aborts    []kmsg.FetchResponseTopicPartitionAbortedTransaction
}

func (c *tiered) knowledge(t *testing.T, leader *broker.Broker, w written, lastEpoch int32) (k knowledge) {
	testutil.Eventually(t, func() (err error) {
		k = knowledge{}
		described, err := c.admin.DescribeProducers(t.Context(), kadm.TopicsSet{orders: {0: {}}})
		for _, p := range described.SortedProducers() {
			k.producers = append(k.producers,
				fmt.Sprint(p.ProducerID, p.ProducerEpoch, p.LastSequence, p.CurrentTxnStartOffset))
		}
		if got := described[orders].Partitions[0]; err != nil || got.Err != nil || got.Leader != leader.ID {
			return errors.Join(err, fmt.Errorf("node %d is not the one to answer: %+v", leader.ID, got))
		}
		for epoch := range lastEpoch + 1 {
			ends, err := c.admin.OffsetForLeaderEpoch(t.Context(), kadm.OffsetForLeaderEpochRequest{orders: {0: epoch}})
			if err := errors.Join(err, ends[orders][0].Err); err != nil {
				return err
			}
			k.epochEnds = append(k.epochEnds, ends[orders][0].EndOffset)
		}
		k.aborts, err = c.fetchAll(t, leader, w.end)
		return err
	})
	return k
}

// fetchAll returns the aborts. It wants each batch to begin where the last has ended, which clients do not check.
func (c *tiered) fetchAll(t *testing.T, leader *broker.Broker, end int64) (
	aborts []kmsg.FetchResponseTopicPartitionAbortedTransaction, _ error,
) {
	id := testutil.Get(c.admin.ListTopics(t.Context(), orders))[orders].ID
	for next := int64(0); next < end; {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.FetchOffset, wanted.PartitionMaxBytes = next, 1<<20
		request := kmsg.NewPtrFetchRequest()
		request.MinBytes, request.MaxWaitMillis, request.IsolationLevel = 1, 5000, 1
		request.Topics = []kmsg.FetchRequestTopic{{TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
		got := testutil.Get(request.RequestWith(t.Context(), leader)).Topics[0].Partitions[0]
		if len(got.RecordBatches) == 0 {
			return nil, errors.Join(fmt.Errorf("offset %d gives nothing", next), kerr.ErrorForCode(got.ErrorCode))
		}
		for _, b := range testutil.Get(raw.Batches(got.RecordBatches)) {
			testutil.Equal(t, b.FirstOffset, next)
			next += int64(b.LastOffsetDelta) + 1
		}
		aborts = append(aborts, got.AbortedTransactions...)
	}
	return slices.CompactFunc(aborts, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
		return a.FirstOffset == b.FirstOffset // two replies may name the same
	}), nil
}

func (c *tiered) keepsOrderThroughAResize(t *testing.T) {
	const topic, keys, rounds = "resized", 40, 10
	harness.CreateTopic(t, c.Nodes[0].Addr, topic, 2, tieredTopic)
	write := func(from int) {
		producer := c.client(t, kgo.DefaultProduceTopic(topic))
		var records []*kgo.Record
		for i := range keys * rounds {
			records = append(records, kgo.KeyStringRecord(fmt.Sprint(i%keys), fmt.Sprint(from+i/keys)))
		}
		testutil.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		producer.Close()
		awaitOffloaded(t, c.admin, topic)
	}
	write(0)
	out, err := exec.CommandContext(t.Context(), c.Nodes[0].Program, "topic", "resize", topic, "--to", "4",
		"--hash", "murmur2", "--measure=0s", "--brokers", c.bootstrap()).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	write(rounds)

	next, partitions := map[string]int{}, map[int32]bool{}
	for _, r := range poll(t, c.client(t, kgo.ConsumerGroup("late"), kgo.ConsumeTopics(topic),
		kgo.AutoCommitInterval(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond)), 2*keys*rounds) {
		testutil.Equal(t, string(r.Value), fmt.Sprint(next[string(r.Key)]))
		next[string(r.Key)]++
		partitions[r.Partition] = true
	}
	testutil.Equal(t, len(partitions), 4)
}

// erasesADeletedTopic searches every object and every file. Another topic has records in the same bucket.
func (c *tiered) erasesADeletedTopic(t *testing.T) {
	search := func() (found []string, _ error) {
		keys, err := objecttest.List(t.Context(), c.objects, "")
		for _, key := range keys {
			data, readErr := objecttest.Read(t.Context(), c.objects, key, 0, -1)
			if !errors.Is(readErr, object.ErrNotFound) { // it has been collected since
				err = errors.Join(err, readErr)
			}
			if bytes.Contains(data, []byte(orderMark)) {
				found = append(found, key)
			}
		}
		return found, err
	}
	testutil.Equal(t, len(testutil.Get(search())) > 0, true)
	testutil.Get(c.admin.DeleteTopic(t.Context(), orders))
	testutil.Eventually(t, func() error {
		found, err := search()
		for _, node := range c.Nodes {
			found = append(found, filesWith(node.DataDir, orderMark)...)
		}
		if len(found) > 0 {
			return fmt.Errorf("its records are still in %v", found)
		}
		return err
	})
}

func filesWith(dir, text string) (found []string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		// A folder has no text, and nor has a file that has just gone.
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// objectsFollowTheBytes has one round upload the same records from few partitions and from many.
func (s site) objectsFollowTheBytes(t *testing.T) {
	const records = 3000
	count := func(partitions int32) int {
		prefix := fmt.Sprint("wide", partitions)
		options := s.options(t, prefix, harness.Settings{"remote.storage.pack.bytes": "1048576"})
		node := testutil.Get(broker.StartPartita(t.Context(), s.binary, options))
		defer node.Close()
		harness.CreateTopic(t, node.Addr, orders, partitions, tieredTopic)
		var all []*kgo.Record
		for i := range int32(records) {
			all = append(all, &kgo.Record{Topic: orders, Partition: i % partitions, Value: objecttest.Noise(1000)})
		}
		client := harness.Client(t, node.Addr, kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerBatchCompression(kgo.NoCompression()))
		testutil.Must(t, client.ProduceSync(t.Context(), all...).FirstErr())
		admin := kadm.NewClient(client)
		hurry := []kadm.AlterConfig{{Name: "remote.storage.upload.interval.ms", Value: new("200")}}
		testutil.Must(t, testutil.Get(admin.AlterBrokerConfigs(t.Context(), hurry))[0].Err)
		awaitOffloaded(t, admin, orders)
		keys := testutil.Get(objecttest.List(t.Context(), s.open(prefix), ""))
		return len(slices.DeleteFunc(keys, func(key string) bool { // roots follow the time
			return !strings.HasPrefix(key, archive.Packs) && !strings.HasPrefix(key, archive.Tables)
		}))
	}
	if few, many := count(10), count(records); few < 4 || many > few+1 {
		t.Errorf("10 partitions take %d objects, and %d take %d", few, records, many)
	}
}

func (s site) refusesToStart(t *testing.T, taken string) {
	const wrong = "hunter2"
	missing := s.options(t, "unused", harness.Settings{"remote.storage.url": "s3://missing/unused"})
	wrongKey := s.options(t, "unused")
	wrongKey.Wrapper = []string{"env", "AWS_SECRET_ACCESS_KEY=" + wrong}
	for want, options := range map[string]broker.Options{
		"rejects the secret key": wrongKey, "has no bucket missing": missing, "belongs to cluster": s.options(t, taken),
	} {
		options.Flags = []string{"--log-level", "debug"}
		node, err := broker.StartPartita(t.Context(), s.binary, options)
		if err == nil {
			node.Close()
		}
		output := string(testutil.Get(os.ReadFile(filepath.Join(options.Dir, "broker.log"))))
		said := slices.DeleteFunc(slices.Collect(strings.Lines(output)), func(line string) bool {
			return strings.HasPrefix(line, "time=")
		})
		isOneSentence := len(said) == 1 && strings.Contains(said[0], want) && !strings.Contains(said[0], ". ")
		hasSecret := strings.Contains(output, wrong) || strings.Contains(output, broker.S3SecretKey)
		if err == nil || !isOneSentence || hasSecret {
			t.Errorf("want one sentence with %q, and no secret, but got %v and\n%s", want, err, output)
		}
	}
}
