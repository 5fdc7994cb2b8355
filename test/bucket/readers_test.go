package bucket

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// middle is a committed record within a batch. An aborted transaction follows it.
const middle = 27

func (c *tiered) readWithFranz(t *testing.T, w written) {
	read := func(from kgo.Offset, level kgo.IsolationLevel, count int) []string {
		return valuesOf(poll(t, c.client(t, kgo.FetchIsolationLevel(level),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{orders: {0: from}})), count))
	}
	all, from := valuesOf(w.committed), w.committed[middle]
	byOffset, byTime := kgo.NewOffset().At(from.Offset), kgo.NewOffset().AfterMilli(from.Timestamp.UnixMilli())
	testutil.DeepEqual(t, read(kgo.NewOffset().AtStart(), kgo.ReadCommitted(), len(all)), all)
	testutil.DeepEqual(t, read(byOffset, kgo.ReadCommitted(), len(all)-middle), all[middle:])
	testutil.DeepEqual(t, read(byTime, kgo.ReadCommitted(), len(all)-middle), all[middle:])
	testutil.Equal(t, len(read(kgo.NewOffset().AtStart(), kgo.ReadUncommitted(), 100)), 100)
}

// readWithKcat reads committed records, as librdkafka does by default.
func (c *tiered) readWithKcat(t *testing.T, w written) {
	all, from := valuesOf(w.committed), w.committed[middle]
	for start, want := range map[string][]string{
		"beginning": all, fmt.Sprint(from.Offset): all[middle:],
		fmt.Sprint("s@", from.Timestamp.UnixMilli()): all[middle:],
	} {
		ctx, cancel := context.WithTimeout(t.Context(), testutil.Patience)
		out, err := exec.CommandContext(ctx, "kcat", "-b", c.bootstrap(), "-C", "-t", orders, "-o", start, "-e", "-q").
			Output()
		cancel()
		testutil.Must(t, err)
		testutil.DeepEqual(t, strings.Fields(string(out)), want)
	}
}

func (c *tiered) runTool(t *testing.T, tool broker.Tool, args ...string) []string {
	ctx, cancel := context.WithTimeout(t.Context(), testutil.Patience)
	defer cancel()
	args = append(args, "--bootstrap-server", c.bootstrap(), "--topic", orders)
	out, err := harness.Jars(t).RunTool(ctx, tool, "", args...)
	testutil.Must(t, err)
	return strings.Fields(out)
}

func (c *tiered) readWithJava(t *testing.T, w written) {
	want := valuesOf(w.committed[middle:])
	got := c.runTool(t, broker.ConsoleConsumer, "--partition", "0", "--offset", fmt.Sprint(w.committed[middle].Offset),
		"--isolation-level", "read_committed", "--max-messages", fmt.Sprint(len(want)))
	testutil.DeepEqual(t, got, want)
}

// lookUp starts a JVM for each look-up.
func (c *tiered) lookUp(t *testing.T, w written) {
	from := w.committed[middle]
	wanted := map[string]int64{"latest-tiered": w.end - 1, fmt.Sprint(from.Timestamp.UnixMilli()): from.Offset}
	if *full {
		wanted["earliest"], wanted["earliest-local"], wanted["earliest-pending-upload"] = 0, w.end, w.end
	}
	for time, offset := range wanted {
		got := c.runTool(t, broker.GetOffsets, "--time", time)
		testutil.DeepEqual(t, got, []string{fmt.Sprint(orders, ":0:", offset)})
	}
}

func (c *tiered) share(t *testing.T, w written) {
	const group = "sharers"
	testutil.Must(t, broker.ConfigureGroup(t.Context(), c.client(t), group, map[string]string{
		"share.auto.offset.reset": "earliest", "share.isolation.level": "read_committed",
	}))
	got := valuesOf(poll(t, c.client(t, kgo.ShareGroup(group), kgo.ConsumeTopics(orders)), len(w.committed)))
	slices.Sort(got)
	testutil.DeepEqual(t, got, valuesOf(w.committed))
}
