package simulation

import (
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

var traceLines = flag.Int("events", 80, "how many of the last events a failure prints")

// trace is what happened in a run. It is safe for concurrent use.
type trace struct {
	began time.Time
	mu    sync.Mutex
	lines []string
}

func (t *trace) add(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, fmt.Sprintf("%6.2f ", time.Since(t.began).Seconds())+fmt.Sprintf(format, args...))
}

func (t *trace) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(t.lines[max(len(t.lines)-*traceLines, 0):], "\n")
}

// logger adds a node's warnings and errors to the trace.
func (t *trace) logger(id kafka.NodeID) *slog.Logger {
	brief := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(nodeLog{t, id}, &slog.HandlerOptions{
		Level: slog.LevelWarn, ReplaceAttr: brief,
	}))
}

type nodeLog struct {
	trace *trace
	id    kafka.NodeID
}

func (l nodeLog) Write(line []byte) (int, error) {
	l.trace.add("  n%d logs %.200s", l.id, strings.TrimSpace(strings.TrimPrefix(string(line), "msg=")))
	return len(line), nil
}

func describe(state metadata.Partition) string {
	parts := []string{
		fmt.Sprintf("leader %d epoch %d replicas %v isr %v min %d",
			state.Leader, state.LeaderEpoch, state.Replicas, state.ISR, state.MinISR),
	}
	flux := state.ReplicaSets()
	for i, nodes := range [][]kafka.NodeID{flux.ELR, flux.LastKnownELR, flux.Adding, flux.Removing} {
		if len(nodes) > 0 {
			parts = append(parts, fmt.Sprintf("%s %v", []string{"eligible", "awaited", "adding", "removing"}[i], nodes))
		}
	}
	return strings.Join(parts, " ")
}
