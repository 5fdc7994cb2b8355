package txn

import (
	"log/slog"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/coordinator/txn/machine"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// tickInterval is the least time between two looks at every id of a partition.
	tickInterval = 100 * time.Millisecond
	// maxDuePerTick lets requests have their turn when many ids expire at once.
	maxDuePerTick = 1000
)

// A driver runs the machine of one partition for one leader epoch. It has one
// timer, and a goroutine for each transaction whose markers are being written.
type driver struct {
	*coordinator.Shard
	c *Coordinator

	mu         sync.Mutex
	machine    *machine.Machine // nil until loaded, and after resigning
	end        kafka.Offset     // of the last append
	usage      machine.Usage    // this driver's share of the node's
	timer      *time.Timer
	wakeAt     kafka.Timestamp          // of the timer; no deadline is earlier
	completing map[string]chan struct{} // by id; closed when its transaction is complete
}

func (c *Coordinator) newDriver(s *coordinator.Shard) *driver {
	return &driver{Shard: s, c: c, wakeAt: machine.Never, completing: map[string]chan struct{}{}}
}

// Load implements shard.Driver. It takes up what the last coordinator left unfinished.
func (d *driver) Load() error {
	m := machine.New()
	err := d.c.options.Log.Load(d.Tenure, d.Partition, d.Epoch, func(r Record) error {
		t, err := record.Decode(r)
		if err == nil {
			m.Apply(t)
		}
		return err
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil || d.Tenure.Err() != nil {
		return err
	}
	d.machine = m
	d.count(m.Usage())
	for t := range m.All() {
		d.follow(t)
	}
	return nil
}

// Release implements shard.Driver.
func (d *driver) Release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.machine = nil
	d.count(machine.Usage{})
	if d.timer != nil {
		d.timer.Stop()
	}
}

// The methods from here on, but for tick, need the lock.

func (d *driver) serving() bool { return d.machine != nil && d.Tenure.Err() == nil }

func (d *driver) env() machine.Env {
	return machine.Env{
		Now: kafka.TimestampOf(time.Now()), Config: d.c.options.Settings().Transactions,
		Node: machine.Usage{IDs: int(d.c.ids.Load()), Bytes: int(d.c.bytes.Load())}, FreshID: kafka.NoProducer,
	}
}

// store appends and applies a record. After an error nothing has changed.
func (d *driver) store(t *record.Transaction) error {
	layout := extra.LayoutAt(d.c.options.Image().Level())
	end, err := d.c.options.Log.Append(d.Partition, d.Epoch, t.Encode(layout))
	if err != nil {
		return d.Refusal(err)
	}
	d.end = end
	d.machine.Apply(t)
	d.count(d.machine.Usage())
	d.follow(t)
	return nil
}

// follow starts what a state calls for.
func (d *driver) follow(t *record.Transaction) {
	d.wakeBy(machine.Deadline(t, d.c.options.Settings().Transactions))
	if end := d.end; t.Prepared() {
		d.completing[t.ID] = make(chan struct{})
		d.Go(func() { d.complete(t, end) })
	}
}

func (d *driver) count(now machine.Usage) {
	d.c.ids.Add(int64(now.IDs - d.usage.IDs))
	d.c.bytes.Add(int64(now.Bytes - d.usage.Bytes))
	d.usage = now
}

// wakeBy never postpones the timer, so a busy producer does not touch it.
func (d *driver) wakeBy(deadline kafka.Timestamp) {
	if deadline >= d.wakeAt {
		return
	}
	d.wakeAt = deadline
	wait := max(time.Until(time.UnixMilli(int64(deadline))), tickInterval)
	if d.timer == nil {
		d.timer = time.AfterFunc(wait, d.tick)
		return
	}
	d.timer.Reset(wait)
}

// tick aborts the transactions that have timed out, and forgets the ids that have expired.
func (d *driver) tick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.serving() {
		return
	}
	env := d.env()
	due, next := d.machine.Due(env)
	d.wakeAt = machine.Never
	for i, t := range due {
		if i == maxDuePerTick || d.store(t) != nil {
			next = env.Now
			break
		}
		if t.Prepared() {
			d.Logger.Info("a transaction has timed out, and is aborted",
				slog.String("transactional_id", t.ID), slog.Duration("timeout", t.Timeout))
		}
	}
	d.wakeBy(next)
}
