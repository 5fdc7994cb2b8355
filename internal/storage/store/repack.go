package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
)

const (
	// repackInterval is how often the repacker looks for work that time alone has made due.
	repackInterval = 2 * time.Second
	// The journal is quiet if it has grown by less than quietBytes since the last look.
	quietBytes = 256 << 10
	// stuckSpan is how long a file that could not be emptied is left alone, unless more of it dies.
	stuckSpan = time.Minute
)

// stuckFile is a file that a repack could not empty: it has damaged batches, or a log was truncated meanwhile.
type stuckFile struct {
	live  int64
	until time.Time
}

// runRepacks frees the space of deleted batches, erases them, and sorts small ones for reading.
func (s *Store) runRepacks() {
	var seen datafile.Position
	for quiet, lookedAt := false, time.Now(); ; {
		timer := time.NewTimer(max(min(repackInterval, s.settings().EraseMax/8), time.Millisecond))
		select {
		case <-s.maintaining.Done():
		case <-s.repackNow:
		case <-timer.C:
		}
		timer.Stop()
		if s.maintaining.Err() != nil {
			return
		}
		end := s.journal.End()
		quiet = quiet && end < seen+quietBytes
		if time.Since(lookedAt) >= repackInterval {
			quiet = end < seen+quietBytes || end.File() == seen.File()+1 && end.Byte() < quietBytes
			seen, lookedAt = end, time.Now()
		}
		_, err := s.repackOnce(quiet) // its checkpoint raises repackNow
		s.report("repacking", err)
	}
}

// repackOnce does the most pressing job, and reports whether there was one.
func (s *Store) repackOnce(quiet bool) (bool, error) {
	room, err := s.roomForPacks()
	if err != nil {
		return false, err
	}
	job := planRepack(s.unstuckFiles(), &repackConditions{
		now: now(), eraseMax: s.settings().EraseMax, fileBytes: s.sizes.file, room: room,
		reserve: s.reserve.held.Load(), full: s.Full(), quiet: quiet,
	})
	if job.needsReserve {
		s.reserve.Release()
	}
	if len(job.files) == 0 {
		return false, nil
	}
	err = s.repack(job)
	s.noteStuck(job.files)
	return true, err
}

func (s *Store) unstuckFiles() []fileInfo {
	files, stuck := *s.checkpointer.finished.Load(), s.rewriter.stuck
	maps.DeleteFunc(stuck, func(_ datafile.ID, f stuckFile) bool { return time.Now().After(f.until) })
	if len(stuck) == 0 {
		return files
	}
	return those(files, func(f *fileInfo) bool {
		known, ok := stuck[f.ID]
		return !ok || known.live != f.Live
	})
}

// noteStuck follows a job, and notes those of its files that are still there.
func (s *Store) noteStuck(tried []fileInfo) {
	files := *s.checkpointer.finished.Load()
	until := time.Now().Add(min(stuckSpan, s.settings().EraseMax/8))
	if s.Full() {
		until = time.Now().Add(spaceCheckInterval)
	}
	for _, f := range tried {
		i, found := slices.BinarySearchFunc(files, f, func(a, b fileInfo) int { return cmp.Compare(a.ID, b.ID) })
		if found {
			s.rewriter.stuck[f.ID] = stuckFile{live: files[i].Live, until: until}
		}
	}
}

// repack moves the live batches out of some files, and deletes those that it has emptied.
func (s *Store) repack(job repackJob) error {
	// A file counts as empty only if each log that its directory lists has been seen not to name it.
	empty := map[datafile.ID]bool{}
	var owners []ReplicaID
	for _, f := range job.files {
		listed, err := s.ownersOf(f.ID)
		if err != nil {
			return err
		}
		owners = append(owners, listed...)
		empty[f.ID] = true
		if f.Live > 0 && (f.isScattered() || f.hasSmallExtents()) {
			s.reader.Prefetch(f.ID, f.Size)
		}
	}
	sources := maps.Clone(empty)
	err := s.rewrite(job.level, func(out *packer) error {
		out.settled = func(l *Log) {
			//rule:storage-check-before-deleting
			l.records.Load().Files(func(id datafile.ID) { delete(empty, id) })
		}
		for _, id := range s.byClass(owners) {
			err := s.visit(id, func(l *Log) error {
				return l.repack(func(id datafile.ID) bool { return sources[id] }, out)
			})
			if err != nil && !errors.Is(err, log.ErrClosed) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}

	c := &s.checkpointer
	c.turn.take()
	c.files.emptied = slices.AppendSeq(c.files.emptied, maps.Keys(empty))
	c.turn.release()
	return s.checkpoint()
}

func (l *Log) repack(in func(datafile.ID) bool, out *packer) error {
	s := l.store
	policy := s.policyOrKeep(l.id)
	if err := out.begin(l, policy); err != nil {
		return err
	}
	err := l.records.Load().Repack(s.maintaining, in, policy, out)
	out.end()
	return err
}

// policyOrKeep returns a policy that keeps everything as it is for a log whose topic is unknown.
func (s *Store) policyOrKeep(id ReplicaID) *log.Config { return cmp.Or(s.policies(id), &log.Config{}) }

// byClass sorts logs as packs have them, and lists each once.
func (s *Store) byClass(ids []ReplicaID) []ReplicaID {
	slices.SortFunc(ids, ReplicaID.compare)
	ids = slices.Compact(ids)
	classes := map[log.RetentionClass][]ReplicaID{}
	var class log.RetentionClass
	for i, id := range ids {
		if i == 0 || id.Topic != ids[i-1].Topic {
			class = s.policyOrKeep(id).Class()
		}
		classes[class] = append(classes[class], id)
	}
	ids = ids[:0]
	for _, class := range slices.Sorted(maps.Keys(classes)) {
		ids = append(ids, classes[class]...)
	}
	return ids
}

// ownersOf lists the logs that may have batches in a finished file. Without its directory, that takes all the rows.
func (s *Store) ownersOf(file datafile.ID) (owners []ReplicaID, err error) {
	listings, err := s.reader.Directory(file)
	for i := range listings {
		owners = append(owners, ReplicaOf(listings[i].Owner))
	}
	if datafile.IsDamage(err) {
		err = scanUses(s.tables, func(id ReplicaID, use log.Use) {
			if use.File == file {
				owners = append(owners, id)
			}
		})
	}
	return slices.Compact(owners), err
}
