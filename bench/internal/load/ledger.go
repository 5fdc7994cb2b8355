package load

import "github.com/twmb/franz-go/pkg/kmsg"

// ledger decides where a Sweep writes next. A partition has at most one write in flight for each leader epoch.
type ledger struct {
	partitions []standing
	missing    int // partitions that have not taken a write
}

type standing struct {
	leader, epoch  int32
	inFlight, done bool
}

// attempt is a write to the leader of one epoch.
type attempt struct{ partition, epoch int32 }

func newLedger(partitions int) ledger {
	l := ledger{partitions: make([]standing, partitions), missing: partitions}
	for i := range l.partitions {
		l.partitions[i] = standing{leader: -1, epoch: -1}
	}
	return l
}

// learn takes the leaders of newer epochs. It stops waiting for writes to older ones, which may never be answered.
func (l *ledger) learn(partitions []kmsg.MetadataResponseTopicPartition) {
	for _, p := range partitions {
		if s := &l.partitions[p.Partition]; p.Leader >= 0 && p.LeaderEpoch > s.epoch {
			s.leader = p.Leader
			s.epoch = p.LeaderEpoch
			s.inFlight = false
		}
	}
}

// due returns the writes to send now, by leader, and counts them as in flight.
func (l *ledger) due(addrs map[int32]string) map[int32][]attempt {
	attempts := map[int32][]attempt{}
	for i := range l.partitions {
		if s := &l.partitions[i]; !s.done && !s.inFlight && addrs[s.leader] != "" {
			s.inFlight = true
			attempts[s.leader] = append(attempts[s.leader], attempt{int32(i), s.epoch})
		}
	}
	return attempts
}

// finish notes the end of a request. What it did not have accepted is due again.
func (l *ledger) finish(sent []attempt, accepted []int32) {
	for _, a := range sent {
		if s := &l.partitions[a.partition]; s.epoch == a.epoch {
			s.inFlight = false
		}
	}
	for _, partition := range accepted {
		if s := &l.partitions[partition]; !s.done {
			s.done = true
			l.missing--
		}
	}
}
