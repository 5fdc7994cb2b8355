package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/partitatest"
)

const orderKeys = 97

// resized is a topic whose values count up, and whose keys follow from them.
type resized struct {
	*testing.T
	ctx     context.Context //nolint:containedctx // it bounds the test
	brokers string
	client  *kgo.Client
	written int
}

func (r *resized) command(args ...string) *exec.Cmd {
	return exec.CommandContext(r.ctx, "partita", append(args, "--brokers", r.brokers, "--timeout", "2m")...)
}

// run returns the words of standard output. The notes on standard error are no values.
func (r *resized) run(args ...string) []string {
	r.Helper()
	var notes strings.Builder
	command := r.command(args...)
	command.Stderr = &notes
	output, err := command.Output()
	if err != nil {
		r.Fatalf("%v: %v\n%s%s", args, err, output, &notes)
	}
	return strings.Fields(string(output))
}

// write sends enough to fill a pipe, as a producer would that knows of this count.
func (r *resized) write(count int32) {
	r.Helper()
	var records []*kgo.Record
	for range 3000 {
		key := fmt.Append(nil, "key-", r.written%orderKeys)
		records = append(records, &kgo.Record{
			Topic: "orders", Key: key, Value: fmt.Appendf(nil, "%050d", r.written),
			Partition: partitioner.Murmur2.Partition(key, count),
			Timestamp: time.Now().Add(-time.Duration(r.written) * time.Second), // so that they are no help
		})
		r.written++
	}
	producer := testutil.Get(kgo.NewClient(kgo.SeedBrokers(strings.Split(r.brokers, ",")...),
		kgo.RecordPartitioner(kgo.ManualPartitioner())))
	defer producer.Close()
	testutil.Must(r, producer.ProduceSync(r.ctx, records...).FirstErr())
}

func (r *resized) resize(to int) {
	r.Helper()
	r.run("topic", "resize", "orders", "--to", strconv.Itoa(to), "--unordered", "--measure", "0")
}

func disorder(values []string) (count int) {
	var last [orderKeys]int
	for _, value := range values {
		serial := testutil.Get(strconv.Atoi(value))
		if serial < last[serial%orderKeys] {
			count++
		}
		last[serial%orderKeys] = serial
	}
	return count
}

func TestConsumeWithoutAGroupKeepsOrderAcrossResizes(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	cluster := partitatest.Start(t, partitatest.Nodes(3), partitatest.Topic("orders", 4),
		partitatest.Settings("growth.quiet.ms=100", "growth.watch.ms=200"))
	r := &resized{T: t, ctx: ctx, brokers: cluster.Addr()}
	r.client = testutil.Get(kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...)))
	defer r.client.Close()
	r.write(4)

	// This reader has begun before any resize, and its pipe holds it up through them all.
	const total = 5 * 3000
	live := r.command("consume", "orders", "--max", strconv.Itoa(total))
	lines := bufio.NewScanner(testutil.Get(live.StdoutPipe()))
	testutil.Must(t, live.Start())
	lines.Scan()
	printed := []string{lines.Text()}
	r.resize(2)
	r.write(4)
	r.resize(8)
	r.write(8)
	r.resize(4)
	r.write(8)
	r.write(4)
	for lines.Scan() {
		printed = append(printed, lines.Text())
	}
	testutil.Must(t, live.Wait())

	wantInOrder := func(name string, values []string, count int) {
		t.Helper()
		distinct := len(slices.Compact(slices.Sorted(slices.Values(values))))
		if len(values) != count || distinct != count || disorder(values) > 0 {
			t.Errorf("%s: %d records, %d distinct, %d out of order; want %d",
				name, len(values), distinct, disorder(values), count)
		}
	}
	consume := func(args ...string) []string {
		return r.run(append([]string{"consume", "orders", "--until-end"}, args...)...)
	}
	wantInOrder("live", printed, total)
	wantInOrder("replay", consume(), total)
	wantInOrder("committed", consume("--isolation-level", "read_committed"), total)
	ends := testutil.Get(kadm.NewClient(r.client).ListEndOffsets(ctx, "orders"))["orders"]
	wantInOrder("some partitions", consume("--partition", "0,2,6"), int(ends[0].Offset+ends[2].Offset+ends[6].Offset))
	wantInOrder("the last records", consume("--from", "-100"), 100*len(ends))

	for key := range 8 {
		wantInOrder("a key", consume("--key", fmt.Sprint("key-", key)), (total-key-1)/orderKeys+1)
	}

	// The control: one partition after another is out of order in either direction.
	first, second := consume("--partition", "0"), consume("--partition", "2")
	if disorder(slices.Concat(first, second)) == 0 || disorder(slices.Concat(second, first)) == 0 {
		t.Error("the partitions need no interleaving")
	}
}
