package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
)

const (
	topic      = "load"
	partitions = 8
	producers  = 3
	rounds     = 20
)

func TestKillUnderLoad(t *testing.T) {
	for _, sync := range []bool{true, false} {
		t.Run(fmt.Sprint("log.sync=", sync), func(t *testing.T) {
			t.Parallel()
			killUnderLoad(t, sync)
		})
	}
}

// killUnderLoad expects no loss without syncing either, because the page cache outlives a process.
func killUnderLoad(t *testing.T, sync bool) {
	// Small segments and journals put rolls and checkpoints in the way of the kills.
	b := harness.StartSubject(t, harness.Settings{"log.sync": strconv.FormatBool(sync), "log.journal.bytes": "4194304"})
	harness.CreateTopic(t, b.Addr, topic, partitions, harness.Settings{"segment.bytes": "1048576"})
	load := startLoad(t, b.Addr)

	var committers []*committer
	for round := range rounds {
		c := startCommitter(t, b.Addr, fmt.Sprint("round-", round))
		committers = append(committers, c)
		testutil.Eventually(t, c.hasCommitted)
		load.awaitAcks(1 + rand.IntN(3000))

		b.Kill()
		c.stop()
		testutil.Must(t, b.Start(t.Context()))
		for _, c := range committers {
			c.verify()
		}
	}
	load.awaitAcks(1)

	h := load.finish()
	testutil.Must(t, b.Restart(t.Context()))
	h.log = readLog(t, b.Addr)
	testutil.Must(t, h.check())
	t.Logf("%d records survived %d kills", len(h.acked), rounds)
}

// committer commits ever higher offsets for a group of its own until the broker is killed.
type committer struct {
	t           *testing.T
	addr, group string
	sent, acked atomic.Int64
	stop        func()
}

func startCommitter(t *testing.T, addr, group string) *committer {
	client := harness.Client(t, addr)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	c := &committer{t: t, addr: addr, group: group, stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for ctx.Err() == nil {
			offsets := kadm.Offsets{}
			offsets.AddOffset(topic, 0, c.sent.Add(1), -1)
			if kadm.NewClient(client).CommitAllOffsets(ctx, group, offsets) == nil {
				c.acked.Store(c.sent.Load())
			}
		}
	})
	return c
}

func (c *committer) hasCommitted() error {
	if c.acked.Load() == 0 {
		return errors.New("no commit has been acknowledged")
	}
	return nil
}

func (c *committer) verify() {
	c.t.Helper()
	admin := harness.Admin(c.t, c.addr)
	var offsets kadm.OffsetResponses
	testutil.Eventually(c.t, func() (err error) {
		offsets, err = admin.FetchOffsets(c.t.Context(), c.group)
		return errors.Join(err, offsets.Error())
	})
	if got, _ := offsets.Lookup(topic, 0); got.At < c.acked.Load() || got.At > c.sent.Load() {
		c.t.Fatalf("%s is at offset %d; %d was acknowledged and %d sent",
			c.group, got.At, c.acked.Load(), c.sent.Load())
	}
}
