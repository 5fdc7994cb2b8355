package store

import (
	"log/slog"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

// Each goroutine of a benchmark has logs of its own, and an operation is one batch.
const benchLogs, benchBatchBytes, benchRequestBatches = 64, 1 << 10, 16

type bench struct {
	*Store
	b       *testing.B
	options Options
	policy  log.Config
	next    atomic.Int32
}

func newBench(b *testing.B) *bench {
	files := testutil.Get(disk.OpenOS(b.TempDir()))
	settings := &config.Broker{
		Sync: true, JournalBytes: 256 << 20, CheckpointInterval: time.Minute, EraseMax: time.Hour,
	}
	s := &bench{b: b, policy: newRig(nil).policy, options: Options{
		FS: files, Reserve: NewReserve(files, 0), Settings: func() *config.Broker { return settings },
		OpenFiles: 64, Logger: slog.New(slog.DiscardHandler), OnFatal: func(err error) { b.Error(err) },
	}}
	s.policy.SegmentBytes = 1 << 30
	s.Store = testutil.Get(Open(s.options))
	b.Cleanup(func() {
		testutil.Must(b, s.Close())
		testutil.Must(b, files.Close())
	})
	b.SetBytes(benchBatchBytes)
	b.ReportAllocs()
	return s
}

// producer does what a leader without followers does.
type producer struct {
	*bench
	logs   []*Log
	batch  batch.Accepted
	sent   int
	synced signal
}

type leader struct {
	log    *Log
	synced signal
}

func (l *leader) Synced() {
	_, _, _ = l.log.AdvanceHighWatermark(math.MaxInt64, 0) // the fetches find a watermark that is stuck
	l.synced.raise()
}

func (s *bench) newProducer() *producer {
	data := testutil.Get(batch.NewBuilder(batch.None).Add(1, nil, make([]byte, benchBatchBytes-70)).Bytes())
	rules := batch.Rules{MaxBytes: math.MaxInt32, BeforeMaxMs: math.MaxInt64, AfterMaxMs: math.MaxInt64}
	p := &producer{bench: s, synced: newSignal()}
	p.batch = testutil.Get(batch.Accept(testutil.Get(batch.Frame(data)), data, &rules, 1))
	for range benchLogs {
		l := &leader{synced: p.synced}
		l.log = testutil.Get(s.Log(ReplicaID{Partition: kafka.Partition(s.next.Add(1))}, l, 1))
		p.logs = append(p.logs, l.log)
	}
	return p
}

// request appends batches for as long as more says so, up to a limit. It returns a function that awaits their sync.
func (p *producer) request(more func() bool) (await func(), full bool) {
	gathering := p.Gather()
	defer gathering.Done()
	var last *Log
	var end kafka.Offset
	n := 0
	for ; n < benchRequestBatches && more(); n++ {
		last = p.logs[p.sent%benchLogs]
		end = testutil.Get(last.Append(&p.batch, 0, &p.policy, 1)).End
		p.sent++
	}
	return func() {
		for last != nil && last.SyncedEnd() < end {
			<-p.synced
		}
	}, n == benchRequestBatches
}

func BenchmarkAppend(b *testing.B) {
	s := newBench(b)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for p, more := s.newProducer(), true; more; {
			_, more = p.request(pb.Next)
		}
	})
	testutil.Get(s.journal.Sync())
}

func BenchmarkCommit(b *testing.B) {
	s := newBench(b)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for p, more := s.newProducer(), true; more; {
			var await func()
			await, more = p.request(pb.Next)
			await()
		}
	})
}

func BenchmarkFetch(b *testing.B) {
	const producers, batchesPerLog = 8, 32
	for _, from := range []string{"memory", "journal", "pack"} {
		b.Run(from, func(b *testing.B) {
			s := newBench(b)
			for range producers {
				for p := s.newProducer(); p.sent < benchLogs*batchesPerLog; {
					p.request(func() bool { return true })
				}
			}
			testutil.Get(s.journal.Sync())
			if from != "memory" {
				testutil.Must(b, s.Close())
				s.Store = testutil.Get(Open(s.options))
			}
			if from == "pack" {
				s.policies = func(ReplicaID) *log.Config { return &s.policy }
				testutil.Must(b, s.repack(repackJob{files: *s.checkpointer.finished.Load(), level: 1}))
			}
			var logs []*Log
			for _, id := range s.Replicas() {
				logs = append(logs, testutil.Get(s.Log(id, deaf{}, 1)))
			}
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				buffer := make([]byte, benchBatchBytes)
				for n := int(s.next.Add(37)); pb.Next(); n++ {
					query := log.Query{Offset: kafka.Offset(n / len(logs) % batchesPerLog), MaxBytes: len(buffer)}
					slice := testutil.Get(logs[n%len(logs)].Records().Read(query))
					if testutil.Get(slice.Read(buffer)) == 0 {
						b.Errorf("nothing was read at %+v", query)
					}
				}
			})
		})
	}
}
