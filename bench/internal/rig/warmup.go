package rig

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/partita-log/partita/bench/internal/host"
)

const (
	// partitaWarmup is enough to grow Partita's heap and pools. It has no compiler to wait for.
	partitaWarmup = time.Second
	warmupStep    = 3 * time.Second
	// quietCompilers is the CPU time, for each second of load, below which Kafka's compilers count as done.
	quietCompilers = 0.1
	// compilerThreads is in the names of the JVM's, which Linux cuts short.
	compilerThreads = "CompilerThre"
)

// WarmUp has work load a broker for the times that it is given. Kafka is loaded until its compilers
// fall quiet, since before that it is slower, uses more CPU, and takes some from the others' turns.
func (p *Plan) WarmUp(t *Target, work func(time.Duration) error) error {
	if !t.Kafka {
		return work(min(p.Warmup, partitaWarmup))
	}
	limit := p.Warmup * time.Duration(len(t.nodes)) // the nodes' compilers share the cores
	spent, compiling, err := untilQuiet(limit, func(step time.Duration) (float64, error) {
		before, beforeErr := host.ThreadCPUSeconds(compilerThreads, t.Pids()...)
		err := work(step)
		after, afterErr := host.ThreadCPUSeconds(compilerThreads, t.Pids()...)
		return after - before, errors.Join(err, beforeErr, afterErr)
	})
	if err == nil && spent > 0 {
		fmt.Fprintf(os.Stderr, "  warmed up %s for %.0f s; at the end it compiled for %.2f s in each second of load\n",
			t.Name, spent.Seconds(), compiling)
	}
	return err
}

// untilQuiet repeats work, which returns the compilers' CPU seconds, at least once.
// It returns their last figure for each second of load.
func untilQuiet(
	limit time.Duration, work func(time.Duration) (float64, error),
) (spent time.Duration, compiling float64, err error) {
	for {
		step := min(warmupStep, limit-spent)
		seconds, err := work(step)
		spent, compiling = spent+step, seconds/max(step, time.Millisecond).Seconds()
		if err != nil || spent == limit || compiling < quietCompilers {
			return spent, compiling, err
		}
	}
}
