package quorum

import (
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

const tableName = "metadata.db"

// raftLog is Raft's durable state, with a copy of the entries in memory for
// Raft to read. One goroutine at a time may write, while the driver reads the copy.
type raftLog struct {
	table     disk.Table
	path      string
	onFull    func()
	cache     *raft.MemoryStorage
	directory directoryState
	loaded    state // as of the snapshot that the log was opened or begun with
	// hardState may be ahead of the table in its commit index, which Raft can
	// work out again. It goes out with the next write, saving each entry a sync.
	hardState *raftpb.HardState

	snapshotIndex uint64
	snapshotBytes int
	snapshotWhole bool // it is stored in one piece
	entryBytes    int  // since the last attempt at a snapshot
	costAtAttempt int  // that of the state then
}

// Found lays down the table of a data directory that belongs to no cluster yet.
// It discards any earlier log, so it is only for a directory that was never in use.
func Found(fs disk.FS, raftID uint64) error {
	if err := fs.Remove(tableName); err != nil {
		return err
	}
	table, err := fs.OpenTable(tableName)
	if err != nil {
		return err
	}
	return errors.Join(table.Update(directoryState{raftID: raftID}.put), table.Close())
}

func openLog(options Options) (*raftLog, error) {
	l := &raftLog{path: options.FS.Path(tableName), onFull: options.OnFull}
	var err error
	l.table, err = options.FS.OpenTable(tableName)
	if err != nil {
		return nil, fmt.Errorf("open the cluster's metadata: %w", err)
	}
	if err := l.table.View(l.load); err != nil {
		return nil, errors.Join(l.unreadable(err), l.table.Close())
	}
	return l, nil
}

// load fills the cache. It checks whatever Raft would panic over.
func (l *raftLog) load(r disk.Reader) (err error) {
	l.directory, err = getDirectoryState(r)
	if err != nil || l.directory.cluster.IsZero() {
		return err
	}
	snapshot := &raftpb.Snapshot{}
	l.cache = raft.NewMemoryStorage()
	l.hardState = &raftpb.HardState{}
	l.entryBytes = 0
	l.snapshotWhole, err = getSnapshot(r, snapshot)
	if err := errors.Join(err, hardStateSlot.get(r, l.hardState)); err != nil {
		return err
	}
	l.loaded, err = decodeSnapshot(snapshot)
	if err != nil {
		return err
	}
	if err := l.cacheSnapshot(snapshot); err != nil {
		return err
	}
	err = r.Scan([]byte(entryPrefix), func(_, sealed []byte) error {
		next, entry := l.lastIndex()+1, &raftpb.Entry{}
		if err := entrySlot(next).decode(sealed, entry); err != nil {
			return err
		}
		if entry.GetIndex() != next {
			return fmt.Errorf("entry %d is missing", next)
		}
		return l.cacheEntries(entry)
	})
	if commit := l.hardState.GetCommit(); err == nil && (commit < l.snapshotIndex || commit > l.lastIndex()) {
		return fmt.Errorf("entry %d was committed, but the log runs from %d to %d",
			commit, l.snapshotIndex, l.lastIndex())
	}
	return err
}

// begin replaces the whole table with a log that starts at first. The members
// start out in a snapshot, so no entry has to be applied before the first election.
func (l *raftLog) begin(s directoryState, first state) error {
	err := l.update(func(w disk.Writer) error {
		return errors.Join(w.DeletePrefix([]byte(entryPrefix)), s.put(w), putSnapshot(w, first, first.snapshot()),
			hardStateSlot.put(w, &raftpb.HardState{Term: &first.term, Commit: &first.index}))
	})
	if disk.IsFull(err) {
		return l.tooFullToStart()
	}
	if err != nil {
		return err
	}
	return l.table.View(l.load)
}

// found begins the log of a new cluster.
func (l *raftLog) found(members *membership) error {
	return l.begin(directoryState{raftID: l.directory.raftID, cluster: kafka.NewUUID()}, firstState(members))
}

// replay returns the state as of an entry. It is for a log that Raft is not using yet.
func (l *raftLog) replay(to uint64) (state, error) {
	s := l.loaded
	for s.index < to {
		entries, err := l.cache.Entries(s.index+1, s.index+2, 0)
		if err == nil {
			s, _, err = s.apply(entries[0])
		}
		if err != nil {
			return state{}, l.unreadable(err)
		}
	}
	return s, nil
}

// unreadable adds the file and the remedy to an error in what the log holds.
func (l *raftLog) unreadable(err error) error {
	if errors.Is(err, envelope.ErrUnknown) {
		return fmt.Errorf("%s: %w", l.path, err)
	}
	return fmt.Errorf(
		"%s is damaged (%w); restore the data directory from a backup, or empty it if other nodes hold its data",
		l.path, err)
}

func (l *raftLog) tooFullToStart() error {
	return fmt.Errorf("the disk that holds %s is full; free some space there and start again", l.path)
}

func (l *raftLog) lastIndex() uint64 {
	last, _ := l.cache.LastIndex() // never fails
	return last
}

func (l *raftLog) cacheEntries(entries ...*raftpb.Entry) error {
	for _, entry := range entries {
		l.entryBytes += len(entry.GetData()) + entryOverheadBytes
	}
	return l.cache.Append(entries)
}

// cacheSnapshot leaves out the data: a follower that needs one is sent the latest state.
func (l *raftLog) cacheSnapshot(snapshot *raftpb.Snapshot) error {
	l.snapshotIndex = snapshot.GetMetadata().GetIndex()
	l.snapshotBytes = len(snapshot.GetData())
	l.entryBytes, l.costAtAttempt = 0, 0
	return l.cache.ApplySnapshot(&raftpb.Snapshot{Metadata: snapshot.GetMetadata()})
}

// update spends the node's reserve if the disk is full.
func (l *raftLog) update(write func(disk.Writer) error) error {
	err := l.table.Update(write)
	if disk.IsFull(err) {
		l.onFull()
		err = l.table.Update(write)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", l.path, err)
	}
	return nil
}
