package quorum

import (
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	// minSnapshotGapBytes is how much log a snapshot must replace to be worth
	// writing. A larger snapshot waits for as much log as its own size, so that
	// snapshots cost each entry no more than the entry did.
	minSnapshotGapBytes = 1 << 20
	// entryOverheadBytes is about what an entry costs beyond its data, in memory and in the table.
	entryOverheadBytes = 200
	// A short entry can change every partition, so a snapshot is also due by the work of replaying the log: once that
	// is maxReplayFactor times the work of loading a snapshot, and minSnapshotGapCost, or some 100 ms.
	maxReplayFactor    = 4
	minSnapshotGapCost = 4 << 20
)

func firstState(members *membership) state {
	return state{index: 1, term: 1, image: metadata.Empty(), membership: members}
}

// write is one of Raft's steps: what it must store, and what must wait until that is durable.
type write struct {
	hardState *raftpb.HardState // nil if unchanged
	snapshot  *raftpb.Snapshot  // nil if there is none
	restored  state             // from the snapshot
	entries   []*raftpb.Entry
	mustSync  bool
	then      []*raftpb.Message
}

// save stores a batch of writes in one transaction. It may be called again after a full disk.
func (l *raftLog) save(batch []write) error {
	for _, w := range batch {
		if w.hardState != nil {
			l.hardState = w.hardState
		}
	}
	if !mustSync(batch) {
		return nil
	}
	if err := l.update(func(table disk.Writer) error { return l.put(table, batch) }); err != nil {
		return err
	}
	for _, w := range batch {
		if w.snapshot != nil {
			l.snapshotWhole = !knowsPieces(w.restored)
			if err := l.cacheSnapshot(w.snapshot); err != nil {
				return err
			}
		}
		if err := l.cacheEntries(w.entries...); err != nil {
			return err
		}
	}
	return nil
}

func mustSync(batch []write) bool {
	return slices.ContainsFunc(batch, func(w write) bool { return w.mustSync })
}

func (l *raftLog) put(table disk.Writer, batch []write) error {
	last := l.lastIndex()
	err := hardStateSlot.put(table, l.hardState)
	for _, w := range batch {
		if w.snapshot != nil {
			last = w.restored.index
			err = errors.Join(err, table.DeletePrefix([]byte(entryPrefix)), putSnapshot(table, w.restored, w.snapshot))
		}
		if len(w.entries) == 0 {
			continue
		}
		for _, entry := range w.entries {
			err = errors.Join(err, entrySlot(entry.GetIndex()).put(table, entry))
		}
		// A new leader's entries replace all that an old one left from there on.
		end := w.entries[len(w.entries)-1].GetIndex()
		err = errors.Join(err, deleteEntries(table, end+1, last))
		last = end
	}
	return err
}

func deleteEntries(table disk.Writer, first, last uint64) error {
	for index := first; index <= last; index++ {
		if err := table.Delete(entrySlot(index).key); err != nil {
			return err
		}
	}
	return nil
}

func (l *raftLog) snapshotDue(s state) bool {
	long := l.entryBytes >= max(minSnapshotGapBytes, l.snapshotBytes)
	slow := s.cost-l.costAtAttempt >= max(minSnapshotGapCost, maxReplayFactor*s.image.Cost())
	unwieldy := l.snapshotWhole && l.snapshotBytes > pieceBytes && knowsPieces(s)
	return s.index > l.snapshotIndex && (long || slow || unwieldy)
}

// compact replaces the table's entries up to s with a snapshot. The cache keeps
// those since the snapshot before, so that a follower which lags a little needs none.
// On a full disk this can wait, and leaves the node's reserve to the writes that cannot.
func (l *raftLog) compact(s state) error {
	l.entryBytes, l.costAtAttempt = 0, s.cost
	l.snapshotWhole = !knowsPieces(s) // also if this fails, or a full disk would be tried without pause
	snapshot, previous := s.snapshot(), l.snapshotIndex
	err := l.table.Update(func(w disk.Writer) error {
		return errors.Join(deleteEntries(w, previous+1, s.index), putSnapshot(w, s, snapshot),
			hardStateSlot.put(w, l.hardState))
	})
	if disk.IsFull(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", l.path, err)
	}
	l.snapshotIndex, l.snapshotBytes = s.index, len(snapshot.GetData())
	if err := l.cache.Compact(previous); !errors.Is(err, raft.ErrCompacted) {
		return err
	}
	return nil
}
