package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	ours, theirs = "partita", "kcat"
	partitions   = 12
	searchTarget = 10
	runTimeout   = 15 * time.Minute
)

var (
	elapsed = report.Metric{Name: "Time", Unit: "ms"}
	cpu     = report.Metric{Name: "Tool's CPU", Unit: "ms"}
)

// size is one input, and how often it is measured.
type size struct{ megabytes, rounds int }

func (s size) String() string {
	if s.megabytes%1000 == 0 {
		return fmt.Sprintf("%d GB", s.megabytes/1000)
	}
	return fmt.Sprintf("%d MB", s.megabytes)
}

// tool spells the commands for a topic. With keys, a line is a key, the separator and a value.
type tool struct {
	name             string
	produce, consume func(topic string, keys bool) []string
	search           func(topic string) []string
}

func toolsFor(binary, addr string) []tool {
	spell := func(keyFlag string, leading ...string) func(string, bool) []string {
		return func(topic string, keys bool) []string {
			args := slices.Concat(leading, []string{topic, "-b", addr})
			if keys {
				args = append(args, keyFlag, separator)
			}
			return args
		}
	}
	partita := tool{
		name:    ours,
		produce: spell("--key-separator", binary, "produce"),
		consume: spell("--key-separator", binary, "consume", "--until-end"),
	}
	partita.search = func(topic string) []string { return append(partita.consume(topic, true), "--key", wantedKey) }
	kcat := tool{
		name: theirs, produce: spell("-K", "kcat", "-P", "-t"), consume: spell("-K", "kcat", "-C", "-e", "-q", "-t"),
	}
	kcat.search = func(topic string) []string {
		const script = `set -o pipefail; "$@" | LC_ALL=C grep '^` + wantedKey + separator + `'`
		return append([]string{"bash", "-c", script, "bash"}, kcat.consume(topic, true)...)
	}
	return []tool{partita, kcat}
}

// trial is the runs on one input.
type trial struct {
	size
	input  input
	target *rig.Target
	tools  []tool
	report *report.Report
}

func (s size) measure(ctx context.Context, session *rig.Session, lineBytes int, r *report.Report) error {
	targets, err := session.Deploy(ctx, []rig.Mode{rig.Partita}, false)
	if err != nil {
		return err
	}
	binary, err := session.Binary(ctx)
	if err != nil {
		return err
	}
	in, err := writeInput(filepath.Join(session.Dir, "input"), s.megabytes*1e6, lineBytes)
	defer os.Remove(in.path)
	if err != nil {
		return err
	}
	t := trial{size: s, input: in, target: targets[0], tools: toolsFor(binary, targets[0].Addr()), report: r}
	if err := t.compareProducing(ctx, t.row("produce", "Produce without keys", 1), false); err != nil {
		return err
	}
	if err := t.compareProducing(ctx, t.row("produce-keys", "Produce with keys", 1), true); err != nil {
		return err
	}
	return t.compareReading(ctx)
}

func (t trial) row(name, label string, target float64) string {
	name = fmt.Sprintf("%s-%dMB", name, t.megabytes)
	t.report.Rows = append(t.report.Rows, report.Row{Name: name, Label: label + ", " + t.String()})
	t.report.Goals = append(t.report.Goals, report.Against(name, ours, theirs, target))
	return name
}

func (t trial) record(row string, tool tool, took outcome) {
	measured := report.Case{Row: row, Broker: tool.name}
	rig.Record(t.report, measured, elapsed, took.elapsed.Seconds()*1000)
	t.report.Add(measured, cpu, took.cpu.Seconds()*1000)
}

// compareProducing counts the records of every run, and reads back those of each tool's first.
func (t trial) compareProducing(ctx context.Context, row string, keys bool) error {
	readBack := map[string]bool{}
	for tool := range rig.Alternate(t.rounds, t.tools) {
		topic, took, err := t.fill(ctx, tool, keys)
		if err == nil && !readBack[tool.name] {
			readBack[tool.name] = true
			_, err = read(ctx, t.tools[0].consume(topic.Name, keys), t.input.all)
		}
		if err != nil {
			return fmt.Errorf("what %s produced: %w", tool.name, err)
		}
		t.record(row, tool, took)
		if err := topic.Remove(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t trial) fill(ctx context.Context, tool tool, keys bool) (*rig.Topic, outcome, error) {
	topic, err := t.target.CreateTopic(ctx, load.Shape{Partitions: partitions})
	if err != nil {
		return nil, outcome{}, err
	}
	file, err := os.Open(t.input.path)
	if err != nil {
		return nil, outcome{}, err
	}
	defer file.Close()
	took, err := run(ctx, tool.produce(topic.Name, keys), file)
	if err != nil {
		return nil, took, err
	}
	return topic, took, rig.WithAdmin(t.target.Addr(), func(admin *kadm.Client) error {
		ends, err := admin.ListEndOffsets(ctx, topic.Name)
		stored := digest{sum: t.input.all.sum}
		ends.Each(func(end kadm.ListedOffset) { stored.lines += uint64(end.Offset) })
		return errors.Join(err, ends.Error(), stored.check(t.input.all))
	})
}

func (t trial) compareReading(ctx context.Context) error {
	topic, _, err := t.fill(ctx, t.tools[0], true)
	if err != nil {
		return err
	}
	consuming, searching := t.row("consume", "Consume", 1), t.row("key", "Find a key", searchTarget)
	for tool := range rig.Alternate(t.rounds, t.tools) {
		consumed, err := read(ctx, tool.consume(topic.Name, true), t.input.all)
		if err != nil {
			return err
		}
		t.record(consuming, tool, consumed)
		searched, err := read(ctx, tool.search(topic.Name), t.input.wanted)
		if err != nil {
			return err
		}
		t.record(searching, tool, searched)
	}
	return nil
}

// outcome is what one command took and printed.
type outcome struct {
	elapsed, cpu time.Duration
	printed      digest
}

func read(ctx context.Context, args []string, want digest) (outcome, error) {
	took, err := run(ctx, args, nil)
	if err != nil {
		return took, err
	}
	if err := took.printed.check(want); err != nil {
		return took, fmt.Errorf("%q %w", args, err)
	}
	return took, nil
}

func run(ctx context.Context, args []string, input io.Reader) (took outcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	var remarks bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = input, &remarks, time.Second
	output, err := cmd.StdoutPipe()
	if err != nil {
		return took, err
	}
	syscall.Sync() // what came before must not be written back on this time
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return took, err
	}
	took.printed, err = digestOf(output)
	if err != nil {
		cancel()
	}
	if err := errors.Join(err, cmd.Wait()); err != nil {
		return took, fmt.Errorf("%q: %w: %s", args, err, &remarks)
	}
	took.elapsed, took.cpu = time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	return took, nil
}
