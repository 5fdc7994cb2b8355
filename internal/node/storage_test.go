package node_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
)

var eagerChores = []string{
	"log.retention.check.interval.ms=5", "log.cleaner.backoff.ms=5", "log.flush.offset.checkpoint.interval.ms=20",
}

// filesWith lists the data files that hold some text.
func (b *broker) filesWith(text string) []string {
	names := testutil.Get(filepath.Glob(filepath.Join(b.dir, "data", "*")))
	return slices.DeleteFunc(names, func(name string) bool {
		content, _ := os.ReadFile(name) // it may just have been repacked
		return !bytes.Contains(content, []byte(text))
	})
}

// putLarge writes records of which no two fit in a segment of one mebibyte.
func (b *broker) putLarge(t topic, records ...string) {
	for _, r := range records {
		b.put(t, 0, r+strings.Repeat(".", 600<<10))
	}
}

func TestRetentionFollowsAChangeOfSettings(t *testing.T) {
	b := start(t, eagerChores...)
	events := b.create("events", 1, "segment.bytes=1048576")
	b.putLarge(events, "a", "b", "c")

	b.configure(events, "retention.bytes", "1048576")
	testutil.Until(t, "the oldest segment has gone", func() bool { return b.lookUp(events, earliest).Offset == 1 })
	b.wantFetch(fetchRequest(events, at(0, 0)), "p0 OFFSET_OUT_OF_RANGE")
	b.wantFetch(fetchRequest(events, at(0, 1)), "p0 1:b... 2:c...")

	b.configure(events, "retention.ms", "1")
	testutil.Until(t, "every record has expired", func() bool { return b.lookUp(events, earliest).Offset == 3 })
	b.configure(events, "retention.ms", "-1")
	b.restart()
	testutil.Equal(t, b.lookUp(events, earliest).Offset, 3)
	testutil.Equal(t, b.produce(events, 0, batchOf("d")), "ok 3")
}

func TestCompactionFollowsAChangeOfSettings(t *testing.T) {
	b := start(t, eagerChores...)
	events := b.create("events", 1, "segment.bytes=1048576", "min.cleanable.dirty.ratio=0")
	b.put(events, 0, "a=old", "b=only", "a=new")
	b.putLarge(events, "c=", "d=")
	b.wantFetch(fetchRequest(events, at(0, 0)), "p0 0:old 1:only 2:new 3:.... 4:....")

	b.configure(events, "cleanup.policy", "compact")
	testutil.Equal(t, b.produce(events, 0, batchOf("no key")), "INVALID_RECORD -1")
	testutil.Until(t, "the old value has gone", func() bool { return b.lookUp(events, 0).Offset == 1 })
	b.restart()
	b.wantFetch(fetchRequest(events, at(0, 0)), "p0 1:only 2:new 3:.... 4:....")
	testutil.Equal(t, b.deleteBefore(events, 1), "POLICY_VIOLATION -1")
}

func TestRecordsGoWithTheirTopic(t *testing.T) {
	b := start(t, "log.erase.max.ms=2000")
	doomed, kept := b.create("doomed", 3), b.create("kept", 1)
	b.put(doomed, 0, "a secret")
	b.put(doomed, 2, "another secret")
	b.put(kept, 0, "c")
	testutil.Equal(t, len(b.filesWith("secret")) > 0, true)

	b.delete(doomed)
	testutil.Until(t, "the records have gone", func() bool { return len(b.filesWith("secret")) == 0 })
	again := b.create("doomed", 1)
	b.restart()
	b.wantFetch(fetchRequest(again, at(0, 0)), "p0")
	b.wantFetch(fetchRequest(kept, at(0, 0)), "p0 0:c")

	var sizes []string
	described := b.ask(&kmsg.DescribeLogDirsRequest{Version: 5}).(*kmsg.DescribeLogDirsResponse)
	for _, topic := range described.Dirs[0].Topics {
		sizes = append(sizes, fmt.Sprint(topic.Topic, " ", topic.Partitions[0].Size))
	}
	wantList(t, slices.Sorted(slices.Values(sizes)), "doomed 0", fmt.Sprint("kept ", len(batchOf("c"))))
}
