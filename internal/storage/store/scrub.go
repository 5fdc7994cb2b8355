package store

import (
	"errors"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
)

const (
	// firstScrubDelay leaves a node's start to its clients.
	firstScrubDelay = 10 * time.Minute
	// scrubStepBytes is how much is read between pauses.
	scrubStepBytes = 256 << 10
)

// scrubPlace is how far the scrub has come. It is stored, so that a node which restarts often still reads everything.
type scrubPlace struct {
	Began kafka.Timestamp // the last pass
	Next  datafile.ID     // the files below it have been read in that pass; 0 once it has ended
}

// runScrubs reads every finished file and table again and again, slowly, so that damage is found while good copies
// remain. It wakes only the logs whose batches it finds bad.
func (s *Store) runScrubs() {
	wait := min(firstScrubDelay, s.settings().ScrubInterval)
	for clock.Sleep(s.maintaining, max(wait, time.Millisecond)) {
		place, interval := s.moveScrub(func(*scrubPlace) {}), s.settings().ScrubInterval
		since := time.Duration(now()-place.Began) * time.Millisecond
		wait = min(firstScrubDelay, interval)
		switch {
		case s.settings().ScrubBytesPerSecond == 0:
		case place.Next == 0 && since >= 0 && since < interval:
			wait = min(wait, interval-since)
		default:
			s.report("the scrub", s.scrub())
		}
	}
}

func (s *Store) moveScrub(move func(*scrubPlace)) scrubPlace {
	c := &s.checkpointer
	c.turn.take()
	defer c.turn.release()
	move(&c.state.Scrub)
	return c.state.Scrub
}

// scrub finishes a pass, which it begins if none is under way.
func (s *Store) scrub() error {
	place := s.moveScrub(func(p *scrubPlace) {
		if p.Next == 0 {
			*p = scrubPlace{Began: now(), Next: datafile.FirstJournal}
		}
	})
	pace := s.scrubPace()
	for _, f := range *s.checkpointer.finished.Load() {
		if f.ID < place.Next || f.Live <= 0 {
			continue
		}
		if err := errors.Join(s.scrubFile(f.ID, pace), s.maintaining.Err()); err != nil {
			return err
		}
		s.moveScrub(func(p *scrubPlace) { p.Next = f.ID + 1 })
	}
	if err := s.tables.Verify(s.maintaining, func(bytes int) { pace(bytes) }); err != nil {
		return err
	}
	s.moveScrub(func(p *scrubPlace) { p.Next = 0 })
	return nil
}

// scrubPace returns a function that pauses for the bytes that were read, and reports whether to go on. The rate is the
// setting's, or more if a pass would otherwise outlast its interval.
func (s *Store) scrubPace() func(bytes int) bool {
	unpaced := 0
	return func(bytes int) bool {
		unpaced += bytes
		if unpaced < scrubStepBytes {
			return true
		}
		settings := s.settings()
		needed := 2 * float64(s.Usage().Bytes) / settings.ScrubInterval.Seconds()
		rate := max(float64(settings.ScrubBytesPerSecond), needed, 1)
		pause := time.Duration(float64(unpaced) / rate * float64(time.Second))
		unpaced = 0
		return clock.Sleep(s.maintaining, pause)
	}
}

// scrubFile reads what a file's directory lists. Only a log can tell whether a bad batch is still live.
func (s *Store) scrubFile(file datafile.ID, pace func(bytes int) bool) error {
	if !s.holds(file) {
		return nil
	}
	s.reader.Reopen(file) // an open descriptor would hide that its name is gone
	suspects, err := s.findSuspects(file, pace)
	if datafile.IsDamage(err) && s.holds(file) {
		s.logger.Warn("a data file's directory is damaged; its batches will be moved", "file", s.reader.Path(file))
		s.condemn(file)
		suspects, err = s.ownersOf(file)
	}
	if err != nil && s.holds(file) {
		return err
	}
	for _, id := range slices.Compact(suspects) {
		err := s.visit(id, func(l *Log) error {
			return l.records.Load().Verify(func(id datafile.ID) bool { return id == file }, pace)
		})
		if err != nil && !errors.Is(err, log.ErrClosed) {
			return err
		}
	}
	return nil
}

func (s *Store) findSuspects(file datafile.ID, pace func(bytes int) bool) (suspects []ReplicaID, err error) {
	listings, err := s.reader.Directory(file)
	if err != nil {
		return nil, err
	}
	reader := datafile.Reader{Files: s.reader.Files}
	var buffer []byte
	for i := 0; i < len(listings) && s.maintaining.Err() == nil; i++ {
		index, err := reader.Index(file, listings[i].Index, listings[i].Base)
		for err == nil && index.Len() > 0 && s.maintaining.Err() == nil {
			count, size := index.Fit(max(scrubStepBytes, index.Size(0)))
			buffer = slices.Grow(buffer[:0], size)[:size]
			_, err = reader.Batches(file, index.Slice(0, count), buffer)
			index = index.Slice(count, index.Len())
			pace(size)
		}
		if err != nil {
			suspects = append(suspects, ReplicaOf(listings[i].Owner))
		}
	}
	return suspects, nil
}

// holds reports whether a file has not been repacked.
func (s *Store) holds(file datafile.ID) bool {
	c := &s.checkpointer
	c.turn.take()
	defer c.turn.release()
	return c.files.byID[file] != nil
}

// condemn has a file repacked as soon as can be.
func (s *Store) condemn(file datafile.ID) {
	c := &s.checkpointer
	c.turn.take()
	defer c.turn.release()
	if info := c.files.byID[file]; info != nil && info.DeadSince == 0 {
		c.files.edit(file).DeadSince = max(now()-1-kafka.Timestamp(s.settings().EraseMax.Milliseconds()/2), 1)
		s.checkpointSoon.raise()
	}
}
