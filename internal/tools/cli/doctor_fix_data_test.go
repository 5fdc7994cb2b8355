package cli_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/partitioner"
)

const (
	compacted = "cleanup.policy=compact"
	murmur2   = partitioner.Murmur2
	tombstone = ""
)

// write gives the keys from..to-1 a value, placed by a hash and a count.
func (c *clinic) write(topic string, h partitioner.Hash, count, from, to int, value string) {
	c.Helper()
	var records []*kgo.Record
	for i := from; i < to; i++ {
		key := fmt.Append(nil, "user-", i)
		records = append(records, c.record(topic, h.Partition(key, int32(count)), key, value))
	}
	c.send(records...)
}

func (c *clinic) record(topic string, partition int32, key []byte, value string) *kgo.Record {
	c.clock = c.clock.Add(time.Millisecond)
	r := &kgo.Record{Topic: topic, Partition: partition, Key: key, Timestamp: c.clock}
	if value != tombstone {
		r.Value = []byte(value)
	}
	if c.history[topic] == nil {
		c.history[topic] = map[string][]string{}
	}
	c.history[topic][string(key)] = append(c.history[topic][string(key)], value)
	return r
}

func (c *clinic) send(records ...*kgo.Record) {
	c.Helper()
	testutil.Must(c, c.client.ProduceSync(c.Context(), records...).FirstErr())
}

// read returns the committed records, each partition's in order.
func (c *clinic) read(topic string) (records []*kgo.Record) {
	c.Helper()
	reader := c.newClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords())
	defer reader.Close()
	left := map[int32]int64{}
	testutil.Eventually(c, func() error {
		starts, startErr := kadm.NewClient(reader).ListStartOffsets(c.Context(), topic)
		ends, endErr := kadm.NewClient(reader).ListEndOffsets(c.Context(), topic)
		for partition, end := range ends[topic] {
			if end.Offset > starts[topic][partition].Offset {
				left[partition] = end.Offset
			}
		}
		return cmp.Or(startErr, endErr, starts.Error(), ends.Error())
	})
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	for len(left) > 0 {
		if ctx.Err() != nil {
			c.Fatalf("%s has yet to give %v", topic, left)
		}
		for _, r := range reader.PollFetches(ctx).Records() {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= left[r.Partition] {
				delete(left, r.Partition)
			}
		}
	}
	return records
}

// intact checks that a topic has just what was written to another, or to itself, with each key's records in
// order in the one partition that a hash gives it.
func (c *clinic) intact(written, topic string, h partitioner.Hash, count int) {
	c.Helper()
	got := map[string][]string{}
	for _, r := range c.read(topic) {
		if want := h.Partition(r.Key, int32(count)); r.Partition != want {
			c.Fatalf("%s has %s in partition %d, and not %d", topic, r.Key, r.Partition, want)
		}
		got[string(r.Key)] = append(got[string(r.Key)], string(r.Value))
	}
	testutil.DeepEqual(c, got, c.history[written])
}

// table checks what a reader of each key's own partition takes for its latest value.
func (c *clinic) table(written, topic string, h partitioner.Hash, count int) {
	c.Helper()
	got, want := map[string]string{}, map[string]string{}
	for _, r := range c.read(topic) {
		if r.Partition == h.Partition(r.Key, int32(count)) {
			got[string(r.Key)] = string(r.Value)
		}
	}
	for key, values := range c.history[written] {
		want[key] = values[len(values)-1]
	}
	testutil.DeepEqual(c, got, want)
}

// commit puts a group at the present ends of some topics.
func (c *clinic) commit(group string, topics ...string) {
	c.Helper()
	testutil.Eventually(c, func() error {
		ends, err := c.admin.ListEndOffsets(c.Context(), topics...)
		if err := cmp.Or(err, ends.Error()); err != nil {
			return err
		}
		return c.admin.CommitAllOffsets(c.Context(), group, ends.Offsets())
	})
}

// unread returns, sorted, what a group with auto.offset.reset=latest would read: "KEY=VALUE".
func (c *clinic) unread(group, topic string) (all []string) {
	c.Helper()
	commits, err := c.admin.FetchOffsets(c.Context(), group)
	testutil.Must(c, cmp.Or(err, commits.Error()))
	starts, err := c.admin.ListStartOffsets(c.Context(), topic)
	testutil.Must(c, cmp.Or(err, starts.Error()))
	for _, r := range c.read(topic) {
		commit, ok := commits.Lookup(topic, r.Partition)
		if ok && commit.At >= starts[topic][r.Partition].Offset && r.Offset >= commit.At {
			all = append(all, string(r.Key)+"="+string(r.Value))
		}
	}
	slices.Sort(all)
	return all
}

// awaits checks that a group has yet to read just the records with the value "unread", of so many keys.
func (c *clinic) awaits(group, topic string, keys int) {
	c.Helper()
	const value = "unread"
	unread := c.unread(group, topic)
	other := func(record string) bool { return !strings.HasSuffix(record, "="+value) }
	if len(unread) != keys || slices.ContainsFunc(unread, other) {
		c.Fatalf("%s has %d records left in %s, and not %d with %q: %v", group, len(unread), topic, keys, value, unread)
	}
}

// successor returns the topic that has the records after a fix: a copy, if the fix made one.
func successor(commands []string, topic string, count int) string {
	name := fmt.Sprint(topic, "-", count)
	if slices.ContainsFunc(commands, func(command string) bool { return strings.Contains(command, topic+" "+name) }) {
		return name
	}
	return topic
}
