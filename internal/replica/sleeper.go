package replica

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
)

const (
	// A replica that nobody has used for idleTime, or at most twice that, falls asleep.
	idleTime = 30 * time.Second
	// triesPerWaking bounds the replicas that one waking tries to put to sleep.
	triesPerWaking = 16
	// While too many are awake, the sleeper tries triesPerRound of them every crowdedInterval.
	triesPerRound   = 8192
	crowdedInterval = 20 * time.Millisecond
	// A request waits for up to maxRoomWait while twice the limit and spareAwake more are awake.
	spareAwake  = 1024
	maxRoomWait = time.Second
)

// sleeper bounds the replicas that are awake. They stand in a line, and the one at the front falls asleep unless it has
// been used since it was last there, or is not at rest. Whoever wakes one beyond the limit first does that work, so
// sleeping keeps pace with any rate of waking.
type sleeper struct {
	manager *Manager
	awake   atomic.Int64 // those in the line, and those taken from it to be tried
	wake    chan struct{}

	mu          sync.Mutex // guards the line
	first, last *awakePartition

	// unsettled are sleeping leaders whose high watermark may move, although nobody asks for them.
	unsettled queue[*Partition]
}

func (s *sleeper) limit() int64 { return int64(s.manager.Settings().MaxAwakePartitions) }

func (s *sleeper) crowded() bool { return s.awake.Load() > s.limit() }

func (s *sleeper) add(p *awakePartition) {
	s.awake.Add(1)
	s.push(p)
	if s.crowded() {
		raise(s.wake)
	}
}

func (s *sleeper) push(p *awakePartition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		s.first = p
	} else {
		s.last.behind = p
	}
	s.last = p
}

// pop returns nil if the line is empty.
func (s *sleeper) pop() *awakePartition {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.first
	if p != nil {
		s.first, p.behind = p.behind, nil
	}
	if s.first == nil {
		s.last = nil
	}
	return p
}

// thin tries some replicas, each at most once, until no more than a target are awake. It reports whether that is so.
// The caller holds no partition's lock.
func (s *sleeper) thin(target, tries int64) bool {
	for tries = min(tries, s.awake.Load()); tries > 0 && s.awake.Load() > target; tries-- {
		switch p := s.pop(); {
		case p == nil:
		case !p.used.Swap(false) && p.trySleep():
			s.awake.Add(-1)
		default:
			s.push(p)
		}
	}
	return s.awake.Load() <= target
}

// makeRoom reports whether one more replica may wake within the limit.
func (s *sleeper) makeRoom() bool {
	//rule:sleep-waking-makes-room
	target := s.limit() - 1
	return s.thin(target, triesPerWaking)
}

// awaitRoom slows down producers that wake replicas faster than those come to rest, as when a follower has just died.
func (s *sleeper) awaitRoom(ctx context.Context) {
	for waited := time.Duration(0); waited < maxRoomWait; waited += crowdedInterval {
		if s.thin(2*s.limit()+spareAwake, triesPerRound) || !clock.Sleep(ctx, crowdedInterval) {
			return
		}
	}
}

// settleSoon has a sleeping leader woken in the background.
func (s *sleeper) settleSoon(p *Partition) {
	s.unsettled.push(p)
	raise(s.wake)
}

func (s *sleeper) run(ctx context.Context) {
	idle := time.NewTicker(idleTime)
	defer idle.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-idle.C:
			s.thin(0, s.awake.Load())
		case <-s.wake:
			for n := s.unsettled.length(); n > 0 && ctx.Err() == nil; n-- {
				s.unsettled.pop().wakeAndOpen()
			}
			if s.crowded() && clock.Sleep(ctx, crowdedInterval) && !s.thin(s.limit(), triesPerRound) {
				raise(s.wake)
			}
		}
	}
}
