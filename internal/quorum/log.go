package quorum

import (
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/disk"
	"github.com/partita-log/partita/internal/envelope"
	"github.com/partita-log/partita/internal/metadata"
)

const (
	tableName = "metadata.db"

	// minSnapshotGapBytes is how much log a snapshot must replace to be worth
	// writing. A larger snapshot waits for as much log as its own size, so that
	// snapshots cost each entry no more than the entry did.
	minSnapshotGapBytes = 1 << 20
	// entryOverheadBytes is about what an entry costs beyond its data, in memory and in the table.
	entryOverheadBytes = 200
)

// raftLog is Raft's durable state, with a copy in memory for Raft to read.
type raftLog struct {
	table disk.Table
	path  string
	cache *raft.MemoryStorage
	// hardState may be ahead of the table in its commit index, which Raft can
	// work out again. It goes out with the next write, saving each entry a sync.
	hardState     *raftpb.HardState
	snapshotBytes int
	entryBytes    int // since the last attempt at a snapshot
}

// Found begins the log of a new cluster whose only voter is raftID. It discards
// any earlier log, so it is only for a data directory that was never in use.
func Found(fs disk.FS, raftID uint64) error {
	if err := fs.Remove(tableName); err != nil {
		return err
	}
	table, err := fs.OpenTable(tableName)
	if err != nil {
		return err
	}
	// The membership starts out in a snapshot, so no entry has to be applied before the first election.
	const first uint64 = 1
	snapshot := &raftpb.Snapshot{
		Data:     metadata.Empty().Snapshot(),
		Metadata: &raftpb.SnapshotMetadata{Index: new(first), Term: new(first), ConfState: &raftpb.ConfState{Voters: []uint64{raftID}}},
	}
	err = table.Update(func(w disk.Writer) error {
		return errors.Join(snapshotSlot.put(w, snapshot), hardStateSlot.put(w, &raftpb.HardState{Term: new(first), Commit: new(first)}))
	})
	return errors.Join(err, table.Close())
}

func openLog(fs disk.FS) (*raftLog, error) {
	l := &raftLog{path: fs.Path(tableName), cache: raft.NewMemoryStorage(), hardState: &raftpb.HardState{}}
	var err error
	if l.table, err = fs.OpenTable(tableName); err != nil {
		return nil, fmt.Errorf("open the cluster's metadata: %w", err)
	}
	if err := l.table.View(l.load); err != nil {
		return nil, errors.Join(l.unreadable(err), l.table.Close())
	}
	return l, nil
}

// load fills the cache. It checks whatever Raft would panic over.
func (l *raftLog) load(r disk.Reader) error {
	snapshot := &raftpb.Snapshot{}
	if err := snapshotSlot.get(r, snapshot); err != nil {
		return err
	}
	if err := hardStateSlot.get(r, l.hardState); err != nil {
		return err
	}
	if err := errors.Join(l.cache.ApplySnapshot(snapshot), l.cache.SetHardState(l.hardState)); err != nil {
		return err
	}
	l.snapshotBytes = len(snapshot.GetData())
	err := r.Scan([]byte(entryPrefix), func(_, sealed []byte) error {
		next, entry := l.lastIndex()+1, &raftpb.Entry{}
		if err := entrySlot(next).decode(sealed, entry); err != nil {
			return err
		}
		if entry.GetIndex() != next {
			return fmt.Errorf("entry %d is missing", next)
		}
		return l.remember(entry)
	})
	if commit := l.hardState.GetCommit(); err == nil && (commit < snapshot.GetMetadata().GetIndex() || commit > l.lastIndex()) {
		return fmt.Errorf("entry %d was committed, but the log runs from %d to %d", commit, snapshot.GetMetadata().GetIndex(), l.lastIndex())
	}
	return err
}

// unreadable adds the file and the remedy to an error in what the log holds.
func (l *raftLog) unreadable(err error) error {
	if errors.Is(err, envelope.ErrUnknown) {
		return fmt.Errorf("%s: %w", l.path, err)
	}
	return fmt.Errorf("%s is damaged (%w); restore the data directory from a backup", l.path, err)
}

func (l *raftLog) lastIndex() uint64 {
	last, _ := l.cache.LastIndex() // never fails
	return last
}

func (l *raftLog) remember(entries ...*raftpb.Entry) error {
	for _, entry := range entries {
		l.entryBytes += len(entry.GetData()) + entryOverheadBytes
	}
	return l.cache.Append(entries)
}

// save makes durable what Raft needs to be. It may be called again after a full disk.
func (l *raftLog) save(ready raft.Ready) error {
	if !raft.IsEmptyHardState(ready.HardState) {
		l.hardState = ready.HardState
	}
	if !ready.MustSync {
		return nil
	}
	err := l.update(func(w disk.Writer) error {
		for _, entry := range ready.Entries {
			if err := entrySlot(entry.GetIndex()).put(w, entry); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.remember(ready.Entries...)
}

func (l *raftLog) update(write func(disk.Writer) error) error {
	err := l.table.Update(func(w disk.Writer) error { return errors.Join(hardStateSlot.put(w, l.hardState), write(w)) })
	if err != nil {
		return fmt.Errorf("write %s: %w", l.path, err)
	}
	return nil
}

func (l *raftLog) snapshotDue() bool {
	return l.entryBytes >= max(minSnapshotGapBytes, l.snapshotBytes)
}

// compact replaces the entries up to applied with their image, in one transaction.
func (l *raftLog) compact(applied uint64, image []byte) error {
	l.entryBytes = 0
	first, _ := l.cache.FirstIndex() // never fails
	snapshot, err := l.cache.CreateSnapshot(applied, nil, image)
	if err != nil {
		return fmt.Errorf("take a snapshot at entry %d: %w", applied, err)
	}
	err = l.update(func(w disk.Writer) error {
		for index := first; index <= applied; index++ {
			if err := w.Delete(entrySlot(index).key); err != nil {
				return err
			}
		}
		return snapshotSlot.put(w, snapshot)
	})
	if err != nil {
		return err
	}
	l.snapshotBytes = len(image)
	return l.cache.Compact(applied)
}
