package quorum

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
)

// A survivor may lack entries that were committed. Whatever those gave out lives
// on in clients and in the old members' logs, so recovery jumps past all of it.
const (
	// skippedIndexes keeps replica ids, broker epochs and the groups' marks unique.
	skippedIndexes = 1 << 32
	// skippedEpochs keeps one leader epoch from naming two histories, and clients from taking the
	// new leaders for stale ones.
	skippedEpochs = 1 << 20
	// skippedProducerIDs keeps a new producer's batches from passing for an old one's duplicates. It is a million
	// blocks of ids, and leaves those that follow Derivable, as writes to retired partitions need.
	skippedProducerIDs = 1 << 30
)

// recover begins a new generation of the cluster, in which this node is the only member.
func (f *formation) recover(ctx context.Context) error {
	// An entry beyond the commit index may have been acknowledged, and is valid even if it was not.
	last, err := f.log.replay(f.log.lastIndex())
	if err != nil {
		return err
	}
	if needed, err := f.checkMajorityLost(ctx, last.membership); err != nil || !needed {
		return err
	}
	next := state{index: last.index + skippedIndexes, term: f.log.hardState.GetTerm() + 1}
	next.membership = &membership{members: []Member{f.self()}, former: last.membership.former}
	delta, err := last.image.Apply(metadata.Index(next.index), skipAhead(last.image, time.Now()))
	if err != nil {
		return err
	}
	next.image = delta.After
	// By the clock, so that of two survivors who were both told to recover, the later prevails.
	generation := max(f.log.directory.generation+1, uint64(max(0, time.Now().UnixNano())))
	directory := directoryState{raftID: f.RaftID, cluster: f.log.directory.cluster, generation: generation}
	if err := f.log.begin(directory, next); err != nil {
		return err
	}
	f.Logger.Warn("recovered the quorum with this node as its only member; changes to the metadata after last_entry, "+
		"and records that only other nodes held, may be lost; start the other nodes with --rejoin",
		"last_entry", last.index, "former_members", nodesOf(last.membership.members))
	return nil
}

// checkMajorityLost guards against a --recover-quorum that was given in haste, or left in place.
func (f *formation) checkMajorityLost(ctx context.Context, r *membership) (needed bool, err error) {
	dismissed := f.log.directory.dismissal != ""
	if !dismissed {
		if err := f.log.checkMayTakePart(f.RaftID); err != nil {
			return false, err
		}
	}
	fellows, err := f.runningFellows(ctx, r)
	if err != nil {
		return false, err
	}
	running := r.filter(func(m Member) bool {
		return m.Voter && (m.raftID == f.RaftID || slices.Contains(fellows, m.raftID))
	})
	switch {
	case dismissed && len(fellows) > 0:
		return false, f.log.checkMayTakePart(f.RaftID)
	case dismissed:
		return true, nil
	case r.soleVoter(f.RaftID):
		f.Logger.Warn("--recover-quorum has no effect on the cluster's only voter; remove it")
		return false, nil
	case 2*len(running) > len(r.voters()):
		return false, fmt.Errorf(
			"the quorum is not lost: of its voters %v, %v are running; start this node without --recover-quorum",
			nodesOf(r.voters()), nodesOf(running))
	default:
		return true, nil
	}
}

// runningFellows returns the Raft ids of the other nodes that answer for this generation of the cluster.
func (f *formation) runningFellows(ctx context.Context, r *membership) (raftIDs []uint64, _ error) {
	if f.Transport == nil {
		return nil, nil
	}
	f.learn(r)
	probes, err := f.probeMembers(ctx, r.with(f.self()))
	self := f.Transport.Self()
	for _, p := range others(probes, self) {
		if p.who.Cluster == self.Cluster && p.who.Generation == self.Generation {
			raftIDs = append(raftIDs, p.who.RaftID)
		}
	}
	return raftIDs, err
}

func skipAhead(image *metadata.Image, now time.Time) metadata.Entry {
	entry := metadata.Entry{
		Basis:   image.Index(),
		Records: []metadata.Record{metadata.ReserveProducerIDs{End: image.NextProducerID() + skippedProducerIDs}},
	}
	if image.Level() >= metadata.SecondLevel {
		entry.Records = append(entry.Records, image.CountLoss(metadata.QuorumRecovery, now))
	}
	for topic := range image.Topics() {
		changes := make([]metadata.PartitionChange, topic.Partitions.Len())
		for number, p := range topic.Partitions.All() {
			p.LeaderEpoch += skippedEpochs
			p.PartitionEpoch += skippedEpochs
			changes[number] = metadata.PartitionChange{Number: number, State: p}
		}
		entry.Records = append(entry.Records, metadata.SetPartitions{Topic: topic.ID, Changes: changes})
	}
	return entry
}
