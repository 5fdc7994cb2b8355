package store

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
)

var crashSeeds = flag.Uint64("seeds", 200, "how many seeds TestCrashes runs")

// TestCrashes runs random work on a store, stops it at a random write, loses a
// random part of what was not synced, and compares what is recovered with a
// model. A seed fixes the work and the faults, but not the goroutines' order.
func TestCrashes(t *testing.T) {
	seeds := *crashSeeds
	if testing.Short() {
		seeds /= 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { newCrashRun(t, seed).run() })
		})
	}
}

type crashRun struct {
	*rig
	rng     *rand.Rand
	models  []*model
	removed []ReplicaID
	serial  int
}

func newCrashRun(t *testing.T, seed uint64) *crashRun {
	c := &crashRun{rig: newRig(t), rng: rand.New(rand.NewPCG(seed, 0))}
	c.settings.CleanerBufferBytes = pick(c.rng, int64(1), 1<<20)
	c.policy.SegmentBytes = pick(c.rng, int64(300), 3000, 200_000)
	c.policy.DeleteRetentionMs = 50
	c.bucket = memoryBucket{}
	for range 3 {
		c.models = append(c.models, c.newModel())
	}
	return c
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (c *crashRun) next() int {
	c.serial++
	return c.serial
}

func (c *crashRun) newModel() *model {
	n := c.next()
	return &model{
		number: n, compacted: n%2 == 0, transactional: c.rng.IntN(3) > 0, producer: kafka.ProducerID(n),
		maybeTruncated: kafka.NoOffset, maybeStart: kafka.NoOffset,
	}
}

func (c *crashRun) run() {
	defer func() { c.abandon(nil) }()
	for life := range 8 {
		c.settings.Sync = c.rng.IntN(5) > 0
		c.settings.JournalBytes = pick(c.rng, int64(16<<10), 64<<10)
		if life < 7 {
			c.fs.StopAfter(1 + c.rng.IntN(pick(c.rng, 30, 300, 1500)))
		}
		if c.ok(c.tryOpen()) && c.recoverModels() {
			for range 150 {
				if !c.step() {
					break
				}
			}
		}
		c.endLife()
	}
}

// ok fails the test on any error but those of the faults that it causes.
func (c *crashRun) ok(err error) bool {
	c.t.Helper()
	if err != nil && !c.fs.Stopped() {
		c.t.Fatal(err)
	}
	if errors.As(err, new(*log.Damage)) {
		c.t.Fatal(err)
	}
	return err == nil
}

// refused reports whether a change found no room, not even in the reserve, and so has done nothing.
func (c *crashRun) refused(err error) bool { return errors.Is(err, ErrFull) && !c.fs.Stopped() }

func (c *crashRun) endLife() {
	c.fs.SetFree(-1)
	how := c.rng.IntN(5)
	closed := how == 0 && c.Store != nil && c.Close() == nil && !c.fs.Stopped()
	if how == 0 {
		c.Store = nil
	}
	var after *disktest.FS
	if how == 1 {
		after = c.fs.Kill()
	} else {
		after = c.fs.Crash(c.rng)
	}
	c.abandon(after)
	for _, m := range c.models {
		switch {
		case m.log != nil && closed:
			m.acked = m.end
		case m.log != nil && c.settings.Sync:
			m.acked = max(m.acked, min(m.log.SyncedEnd(), m.end))
		}
		m.log = nil
		if !c.settings.Sync {
			m.producer = kafka.ProducerID(c.next())
		}
	}
}

func (c *crashRun) recoverModels() bool {
	replicas := c.Replicas()
	for _, id := range c.removed {
		if slices.Contains(replicas, id) {
			c.t.Fatalf("%s came back after its removal", id)
		}
	}
	for i, m := range c.models {
		if m.maybeRemoved && !slices.Contains(replicas, replicaID(m.number)) {
			c.models[i] = c.newModel()
		}
	}
	// Some logs stay closed, so that what they have yet to recover meets another crash.
	for _, m := range c.models {
		if (m.maybeRemoved || c.rng.IntN(3) > 0) && !c.openModel(m) {
			return false
		}
	}
	return true
}

func (c *crashRun) openModel(m *model) bool {
	l, err := c.Log(replicaID(m.number), deaf{}, c.now)
	if !c.ok(err) {
		return false
	}
	bounds, err := l.Records().Bounds()
	c.must(err)
	truncated := m.maybeTruncated != kafka.NoOffset && l.records.Load().TruncationEpoch() > m.truncationEpoch
	if err := m.adopt(bounds, truncated); err != nil {
		c.t.Fatalf("log %d: %v", m.number, err)
	}
	m.log = l
	return c.retry(m) && (c.rng.IntN(2) == 0 || c.verify(m))
}

func (c *crashRun) step() bool {
	c.now += kafka.Timestamp(c.rng.IntN(20))
	i := c.rng.IntN(len(c.models))
	m := c.models[i]
	if m.log == nil {
		return c.rng.IntN(5) > 0 || c.openModel(m)
	}
	switch n := c.rng.IntN(112); {
	case n < 16 && m.transactional:
		return c.endTransaction(m)
	case n < 52:
		return c.append(m)
	case n < 62:
		synctest.Wait()
	case n < 72:
		_, _, err := m.log.AdvanceHighWatermark(m.end-kafka.Offset(c.rng.IntN(8)), c.now)
		return c.ok(err)
	case n < 77:
		return c.truncate(m)
	case n < 79:
		return c.deleteBefore(m)
	case n < 80:
		return c.retain(m)
	case n < 86:
		return c.compact(m)
	case n < 88:
		return c.checkpoint()
	case n < 90:
		time.Sleep(2 * time.Second) // for the checkpoint that follows garbage, and the check for space
	case n < 91:
		return c.remove(i)
	case n < 92:
		c.fs.SetFree(int64(c.rng.IntN(3000)))
	case n < 95:
		c.fs.SetFree(-1)
		c.reserve.claim(c.reserveTarget())
	case n < 97:
		return c.retry(m)
	case n < 100:
		return c.repack()
	case n < 103:
		return c.sleep(m)
	case n < 109 && m.number%4 == 1:
		return c.tier(m)
	default:
		return c.verify(m)
	}
	return true
}

func (c *crashRun) append(m *model) bool {
	if c.rng.IntN(10) == 0 {
		m.epoch++
	}
	b := &modelBatch{base: m.end, epoch: m.epoch, producer: kafka.NoProducer}
	b.builder = batch.NewBuilder(pick(c.rng, batch.None, batch.None, batch.None, batch.None, batch.Snappy))
	if m.transactional && c.rng.IntN(2) == 0 {
		b.producer = c.transactor()
		b.builder.From(b.producer, 0, 0).InTransaction()
	} else if c.rng.IntN(2) == 0 {
		if last := m.lastOfProducer(); last != nil {
			b.sequence = last.sequence + kafka.Sequence(len(last.records))
		}
		b.producer = m.producer
		b.builder.From(b.producer, 0, b.sequence)
	}
	for range 1 + c.rng.IntN(3) {
		r := modelRecord{key: fmt.Append(nil, c.rng.IntN(30)), timestamp: c.now + kafka.Timestamp(c.rng.IntN(200))}
		if c.rng.IntN(6) > 0 {
			// The largest is larger than a journal file may be.
			r.value = fmt.Append(nil, c.next(),
				strings.Repeat("v", c.rng.IntN(pick(c.rng, 20, 20, 20, 700, 700, 40_000))))
		}
		b.records = append(b.records, r)
		b.builder.Add(r.timestamp, r.key, r.value)
	}
	b.end = b.base + kafka.Offset(len(b.records))

	guard := kafka.VerificationGuard{Verification: kafka.Waived, Unsequenced: b.producer >= firstTransactor}
	at, err := m.log.AppendGuarded(c.accept(b.builder), guard, m.epoch, &c.policy, c.now)
	if errors.Is(err, ErrFull) && !c.fs.Stopped() {
		return true
	}
	m.batches, m.end = append(m.batches, b), b.end // it may be there even if the call failed
	if err == nil && (at.Duplicate || at.Base != b.base) {
		c.t.Fatalf("log %d: a new batch for offset %d got %+v", m.number, b.base, at)
	}
	return c.ok(err)
}

// retry sends a producer's last batch again.
func (c *crashRun) retry(m *model) bool {
	b := m.lastOfProducer()
	if b == nil {
		return true
	}
	at, err := m.log.Append(c.accept(b.builder), m.epoch, &c.policy, c.now)
	if err == nil && (!at.Duplicate || at.Base != b.base) {
		c.t.Fatalf("log %d: the retry of the batch at %d got %+v", m.number, b.base, at)
	}
	return errors.Is(err, ErrFull) || c.ok(err)
}

func (c *crashRun) truncate(m *model) bool {
	offset := m.end - kafka.Offset(c.rng.IntN(pick(c.rng, 4, 4, 60)))
	if archived := c.bucket.End(replicaID(m.number)); archived > 0 { // what the bucket has is never lost
		bounds, _ := m.log.Records().Bounds()
		offset = max(offset, archived, bounds.HighWatermark)
	}
	end, needed, err := m.log.records.Load().PlanTruncation(offset)
	if !needed {
		return c.ok(err)
	}
	for _, b := range m.batches {
		if !m.compacted && b.end > end && b.end <= offset && b.end > m.start ||
			end > max(offset, 0) {
			c.t.Fatalf("log %d: a truncation at %d ends at %d", m.number, offset, end)
		}
	}
	if bounds, _ := m.log.Records().Bounds(); end < bounds.HighWatermark {
		m.producer = kafka.ProducerID(c.next()) // its earlier batches may have been deleted
	}
	m.maybeTruncated, m.truncationEpoch = end, m.log.records.Load().TruncationEpoch()
	if err := m.log.Truncate(offset, c.now); c.refused(err) {
		m.maybeTruncated = kafka.NoOffset
		return true
	} else if !c.ok(err) {
		return false
	}
	m.truncate(end)
	m.maybeTruncated = kafka.NoOffset
	return true
}

func (c *crashRun) deleteBefore(m *model) bool {
	bounds, _ := m.log.Records().Bounds()
	start := bounds.Start + kafka.Offset(c.rng.Int64N(int64(bounds.HighWatermark-bounds.Start)+1))
	m.maybeStart = start
	if _, err := m.log.DeleteBefore(start); c.refused(err) {
		start = m.start
	} else if !c.ok(err) {
		return false
	}
	m.start, m.maybeStart = start, kafka.NoOffset
	return true
}

// retain runs retention.
func (c *crashRun) retain(m *model) bool {
	policy := c.policy
	policy.RetentionMs, policy.RetentionBytes = pick(c.rng, int64(-1), 300), pick(c.rng, int64(-1), 2000)
	m.maybeStart = m.log.records.Load().Expired(&policy, c.now)
	if err := m.log.expire(&policy, c.now); c.refused(err) {
		m.maybeStart = m.start
	} else if !c.ok(err) {
		return false
	}
	if bounds, _ := m.log.Records().Bounds(); bounds.Start != m.maybeStart {
		c.t.Fatalf("log %d: retention left %+v, want start %d", m.number, bounds, m.maybeStart)
	}
	m.start, m.maybeStart = m.maybeStart, kafka.NoOffset
	return true
}

func (c *crashRun) compact(m *model) bool {
	if !m.compacted {
		return true
	}
	policy := c.policy
	policy.Compact = true
	policy.SegmentMs = pick(c.rng, int64(1), 1e9)
	policy.SegmentBytes = 2 * policy.SegmentBytes
	bounds, _ := m.log.Records().Bounds()
	m.allowCompaction(bounds.HighWatermark, m.log.Records().Stable())
	err := c.rewrite(1, func(out *packer) error { return m.log.compact(&policy, c.now, out) })
	return disk.IsFull(err) || c.refused(err) || c.ok(err)
}

// tier uploads what is committed and durable. It then lets go of that, or replaces the log with it.
func (c *crashRun) tier(m *model) bool {
	if err := c.Store.checkpoint(); err != nil {
		return disk.IsFull(err) || c.ok(err)
	}
	m.acked = m.end
	head, err := c.upload(m.log)
	if !c.ok(err) {
		return false
	}
	if c.rng.IntN(3) > 0 {
		c.offload(m.log, head.End-kafka.Offset(c.rng.IntN(10)))
		return true
	}
	if m.start > 0 {
		m.producer = kafka.ProducerID(c.next()) // the bucket may never have had its batches
	}
	m.maybeTruncated, m.truncationEpoch = head.End, m.log.records.Load().TruncationEpoch()
	if err := m.log.Adopt(head, c.now); c.refused(err) {
		m.maybeTruncated = kafka.NoOffset
		return true
	} else if !c.ok(err) {
		return false
	}
	m.truncate(head.End)
	m.maybeTruncated = kafka.NoOffset
	return true
}

// repack empties some files, whether or not that is worth it.
func (c *crashRun) repack() bool {
	if c.rng.IntN(2) == 0 {
		c.journal.Rotate()
	}
	if !c.checkpoint() {
		return false
	}
	job := repackJob{files: those(*c.checkpointer.finished.Load(), func(*fileInfo) bool { return c.rng.IntN(3) > 0 })}
	err := c.Store.repack(job)
	return disk.IsFull(err) || c.refused(err) || c.ok(err)
}

// sleep lets go of a log, which falls asleep at the next checkpoint.
func (c *crashRun) sleep(m *model) bool {
	synctest.Wait()
	if c.settings.Sync {
		m.acked = max(m.acked, min(m.log.SyncedEnd(), m.end))
	}
	m.log.Release()
	m.log = nil
	return c.rng.IntN(2) == 0 || c.checkpoint()
}

func (c *crashRun) checkpoint() bool {
	err := c.Store.checkpoint()
	for _, m := range c.models {
		if err == nil && m.log != nil {
			m.acked = m.end
		}
	}
	return disk.IsFull(err) || c.ok(err)
}

func (c *crashRun) remove(i int) bool {
	id := replicaID(c.models[i].number)
	c.models[i].maybeRemoved = true
	if err := c.Remove(id); c.refused(err) {
		c.models[i].maybeRemoved = false
		return true
	} else if !c.ok(err) {
		return false
	}
	c.removed, c.models[i] = append(c.removed, id), c.newModel()
	return true
}

// verify reads the whole log at both isolation levels, and looks up a time and an epoch.
func (c *crashRun) verify(m *model) bool {
	batches, err := c.readAll(m.log, pick(c.rng, 1, 400, 10_000, 1<<20))
	if !c.ok(err) {
		return false
	}
	records := m.log.Records()
	bounds, _ := records.Bounds()
	found, err := m.compare(batches, bounds.HighWatermark)
	if err != nil {
		c.t.Fatalf("log %d %+v: %v", m.number, bounds, err)
	}

	t := c.now + 200 - kafka.Timestamp(c.rng.IntN(2000))
	wantAt := log.NotFound
	wantNewest := log.NotFound
	for _, f := range slices.Backward(found) {
		if f.Timestamp >= t {
			wantAt = f
		}
		if f.Timestamp >= wantNewest.Timestamp {
			wantNewest = f
		}
	}
	gotAt, errAt := records.FindTime(t)
	gotNewest, errNewest := records.FindNewest()
	if !c.ok(errors.Join(errAt, errNewest)) {
		return false
	}
	if gotAt != wantAt || gotNewest != wantNewest {
		c.t.Fatalf("log %d: at %d is %+v, want %+v; the newest is %+v, want %+v",
			m.number, t, gotAt, wantAt, gotNewest, wantNewest)
	}
	for _, f := range found {
		if epoch, end := records.EpochEnd(f.Epoch); records.EpochAt(f.Offset) != f.Epoch || epoch != f.Epoch ||
			end <= f.Offset {
			c.t.Fatalf("log %d: offset %d is of epoch %d, but epoch %d ends at %d",
				m.number, f.Offset, f.Epoch, epoch, end)
		}
	}
	return c.verifyCommitted(m, found, bounds.HighWatermark)
}
