package store

import (
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
)

// fileSet is the data files as the next checkpoint will have them. The checkpointer's turn guards it.
type fileSet struct {
	byID    map[datafile.ID]*fileInfo
	changed map[datafile.ID]bool
	// emptied are the files that no log names any more. The next checkpoint has those logs' rows, and deletes them.
	emptied []datafile.ID
}

// edit returns a file's entry, which it makes if there is none, and has the next checkpoint store it.
func (f *fileSet) edit(id datafile.ID) *fileInfo {
	if f.byID[id] == nil {
		f.byID[id] = &fileInfo{ID: id}
	}
	if f.changed == nil {
		f.changed = map[datafile.ID]bool{}
	}
	f.changed[id] = true
	return f.byID[id]
}

func (f *fileSet) use(u log.Use) { f.edit(u.File).Live += u.Bytes }

func (f *fileSet) release(u log.Use) { f.edit(u.File).Live -= u.Bytes }

// noteDead starts the time within which a file's deleted records must be erased.
func (f *fileSet) noteDead(id datafile.ID, now kafka.Timestamp) {
	if info := f.byID[id]; info != nil && info.DeadSince == 0 {
		f.edit(id).DeadSince = now
	}
}

// takeChanges follows the snapshots of a checkpoint, and returns what the manifest must learn.
func (f *fileSet) takeChanges(now kafka.Timestamp) (put []fileInfo, deleted []datafile.ID) {
	for _, id := range f.emptied {
		delete(f.byID, id)
		delete(f.changed, id)
	}
	for _, id := range slices.Sorted(maps.Keys(f.changed)) {
		info := f.byID[id]
		//rule:storage-erase-dead-batches
		if info.Finished && info.Live < info.Payload {
			f.noteDead(id, now)
		}
		put = append(put, *info)
	}
	deleted = f.emptied
	f.changed, f.emptied = nil, nil
	return put, deleted
}

// finished returns the files that have their directories, in the order of their ids.
func (f *fileSet) finished() []fileInfo {
	var files []fileInfo
	for _, id := range slices.Sorted(maps.Keys(f.byID)) {
		if info := f.byID[id]; info.Finished {
			files = append(files, *info)
		}
	}
	return files
}

// Usage describes the finished data files, as of the last checkpoint.
type Usage struct {
	Files     int
	Bytes     int64
	DeadBytes int64     // of batches that have been deleted
	DeadSince time.Time // since when the oldest deleted record has awaited its erasure; zero if none does
}

func usageOf(files []fileInfo) *Usage {
	u := &Usage{Files: len(files)}
	for i := range files {
		f := &files[i]
		u.Bytes += f.Size
		u.DeadBytes += f.dead()
		since := time.UnixMilli(int64(f.DeadSince))
		if f.DeadSince != 0 && (u.DeadSince.IsZero() || since.Before(u.DeadSince)) {
			u.DeadSince = since
		}
	}
	return u
}

func (f *fileInfo) dead() int64 { return max(f.Payload-f.Live, 0) }

// Usage never waits for the disk.
func (s *Store) Usage() Usage { return *s.checkpointer.usage.Load() }
