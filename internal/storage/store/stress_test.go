package store

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
)

var stressTicks = flag.Int("ticks", 80, "how long TestEverythingAtOnce runs")

// stressTick is a divisor of every interval, so that all the work wakes at the same moments.
const stressTick = 10 * time.Millisecond

// TestEverythingAtOnce is for the race detector, and for the orders of events that one goroutine cannot make.
func TestEverythingAtOnce(t *testing.T) {
	for _, syncs := range []bool{true, false} {
		t.Run(fmt.Sprint("log.sync=", syncs), func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := &r.settings
				s.Sync, s.CheckpointInterval, s.EraseMax = syncs, 3*stressTick, 16*stressTick
				s.RetentionCheckInterval, s.CleanerBackoff = 2*stressTick, 2*stressTick
				s.ScrubInterval, s.ScrubBytesPerSecond = 5*stressTick, 1<<30
				r.policy.SegmentBytes = 4000
				r.reopen()
				r.maintainMixed()
				stress(r)
			})
		})
	}
}

func stress(r *rig) {
	var writing, reading sync.WaitGroup
	var done atomic.Bool
	writers := make([]*stressWriter, 12)
	for i := range writers {
		w := &stressWriter{rig: r, rng: rand.New(rand.NewPCG(uint64(i), 0))}
		w.id = replicaID([]int{1, compacted, expiring}[i%3])
		w.id.Partition = kafka.Partition(i)
		writers[i] = w
		writing.Go(w.run)
	}
	for range 3 {
		reading.Go(func() {
			for ; !done.Load(); time.Sleep(stressTick) {
				for _, id := range r.Replicas() {
					r.readAnywhere(id)
				}
			}
		})
	}
	writing.Wait()
	done.Store(true)
	reading.Wait()

	if !r.sync {
		r.must(r.checkpoint())
	}
	synctest.Wait()
	r.must(r.Err())
	r.restart(r.fs.Crash(nil))
	for _, w := range writers {
		r.must(w.with(w.check))
	}
}

// A record's value begins with its log and offset, so a reader can check it while both are being reused.
func stressValue(id ReplicaID, offset kafka.Offset) string { return fmt.Sprint(id, "@", offset, " ") }

// isOvertaken reports whether a read failed only because its records were deleted or replaced meanwhile.
func isOvertaken(err error) bool {
	return errors.Is(err, log.ErrClosed) || errors.Is(err, log.ErrOutOfRange) ||
		strings.Contains(err.Error(), "changed during the read")
}

func (r *rig) readAnywhere(id ReplicaID) {
	var slice log.Slice
	err := r.visit(id, func(l *Log) (err error) {
		bounds := r.Summary(id).Bounds
		offset := bounds.Start + rand.N(bounds.End-bounds.Start+1)
		slice, err = l.Records().Read(log.Query{Offset: offset, MaxBytes: 20_000})
		return err
	})
	if err == nil && rand.N(20) == 0 {
		time.Sleep(5 * stressTick) // as for a slow client
	}
	data, readErr := slice.Bytes()
	err = errors.Join(err, readErr)
	for err == nil && len(data) > 0 {
		h, _ := batch.ParseHeader(data)
		err = errors.Join(batch.Verify(data[:h.Size]), batch.Each(&h, data[:h.Size], func(record *batch.Record) bool {
			if !strings.HasPrefix(string(record.Value), stressValue(id, record.Offset)) {
				r.t.Errorf("offset %d of %s holds %.60q", record.Offset, id, record.Value)
			}
			return true
		}))
		data = data[h.Size:]
	}
	if err != nil && !isOvertaken(err) {
		r.t.Errorf("a read of %s: %v", id, err)
	}
}

// stressWriter makes all the changes of one log but those of the store's own cleanup.
type stressWriter struct {
	*rig
	rng    *rand.Rand
	id     ReplicaID
	values []string // by offset
	start  kafka.Offset
}

func (w *stressWriter) with(do func(*Log) error) error {
	l, err := w.Log(w.id, deaf{}, now())
	if err != nil {
		return err
	}
	defer l.Release()
	return do(l)
}

func (w *stressWriter) run() {
	for range *stressTicks {
		for range 3 {
			if err := w.with(w.step); err != nil {
				w.t.Errorf("%s: %v", w.id, err)
				return
			}
		}
		time.Sleep(pick(w.rng, 1, 1, 1, time.Duration(5)) * stressTick) // in the longer pause the log falls asleep
	}
}

func (w *stressWriter) step(l *Log) error {
	end := kafka.Offset(len(w.values))
	watermark, _, err := l.AdvanceHighWatermark(end-2, now())
	switch n := w.rng.IntN(200); {
	case err != nil:
		return err
	case n < 1:
		removed := w.id
		w.id.AssignedAt++
		w.values, w.start = nil, 0
		return w.Remove(removed)
	case n < 15:
		end = max(watermark, end-2)
		w.values = w.values[:end]
		return l.Truncate(end, now())
	case n < 20:
		w.start = max(w.start, watermark-30)
		_, err = l.DeleteBefore(w.start)
		return err
	case n < 30:
		return w.check(l)
	}
	value := fmt.Sprint(stressValue(w.id, end), w.rng.Int(), strings.Repeat("v", w.rng.IntN(1500)))
	w.values = append(w.values, value)
	b := batch.NewBuilder(batch.None).Add(now(), fmt.Append(nil, end%stressKeys), []byte(value))
	_, err = l.Append(w.accept(b), 0, w.policies(w.id), now())
	return err
}

const stressKeys = 10

// check reads what a follower would get, which includes the records above the high watermark.
func (w *stressWriter) check(l *Log) error {
	got := map[kafka.Offset]string{}
	end := kafka.Offset(len(w.values))
	for copier := (log.Copier{}); copier.Next < end; {
		from := copier.Next
		found, err := l.Records().Copy(&copier, math.MaxInt32)
		data, readErr := found.Bytes()
		switch err := errors.Join(err, readErr); {
		case err != nil && !isOvertaken(err):
			return err
		case readErr != nil:
			copier.Next, data = from, nil
		case err == nil && len(data) == 0:
			copier.Next = end
		}
		for len(data) > 0 {
			h, _ := batch.ParseHeader(data)
			w.must(batch.Each(&h, data[:h.Size], func(record *batch.Record) bool {
				got[record.Offset] = string(record.Value)
				return true
			}))
			data = data[h.Size:]
		}
	}
	bounds, err := l.Records().Bounds()
	if err != nil || bounds.End != end || bounds.Start < w.start ||
		bounds.Start > w.start && w.id.Topic[1] != expiring {
		return fmt.Errorf("it has %+v, want %d to %d; error %w", bounds, w.start, end, err)
	}
	for offset := bounds.Start; offset < end; offset++ {
		value, ok := got[offset]
		superseded := !ok && w.id.Topic[1] == compacted && offset+stressKeys < end
		if value != w.values[offset] && !superseded {
			return fmt.Errorf("offset %d of %+v holds %.60q, want %.60q", offset, bounds, value, w.values[offset])
		}
	}
	return nil
}
