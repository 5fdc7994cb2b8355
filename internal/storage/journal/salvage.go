package journal

import (
	"errors"

	"github.com/partita-log/partita/internal/storage/datafile"
)

var errTorn = errors.New("the rest of the journal is a torn write")

// Salvage visits every record of some files that can be read, in order, and calls lost wherever some that had been
// synced cannot. Source.From is where the first file should be, or 0 if nobody knows; the salt is needed only for a
// file whose first commit is damaged.
func (s Source) Salvage(files []datafile.ID, visit Visit, lost func(*Damage)) error {
	r := salvage{Source: s, visit: visit, lost: lost, end: s.From.At(0)}
	err := r.eachCommit(files, func(_ *window, h *commitHeader) error {
		r.Known = max(r.Known, h.synced)
		return nil
	})
	if err == nil {
		err = r.eachCommit(files, r.readCommit)
	}
	if errors.Is(err, errTorn) {
		return nil
	}
	if err == nil && r.end < r.Known {
		r.lose(max(r.end, r.Known.File().At(0)))
	}
	return err
}

type salvage struct {
	Source
	visit Visit
	lost  func(*Damage)
	end   datafile.Position // of the last commit
}

func (r *salvage) lose(at datafile.Position) {
	r.lost(&Damage{File: r.FS.Path(at.File().Name()), Position: at.Byte()})
}

func (r *salvage) eachCommit(files []datafile.ID, visit func(*window, *commitHeader) error) error {
	for _, id := range files {
		w, err := openWindow(r.FS, id)
		if err != nil {
			return err
		}
		first, err := w.read(0, commitHeaderBytes)
		if len(first) == commitHeaderBytes {
			if _, ok := parseCommitHeader(first, Salt(first), id.At(0)); ok {
				r.Salt = Salt(first)
			}
		}
		w.close()
		if err == nil && r.Salt != (Salt{}) {
			err = r.eachHeader(id.At(0), visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *salvage) readCommit(w *window, h *commitHeader) error {
	if begins := r.end.Byte() == 0 && h.at.Byte() == 0 && (r.end == 0 || r.end == h.at); !begins && h.follows != r.end {
		from := max(r.end, h.follows.File().At(0))
		if from >= r.Known {
			return errTorn
		}
		r.lose(from)
		// A commit whose header is damaged still begins where the one before it ends.
		if from.File() == h.at.File() && from+commitHeaderBytes < h.at {
			if err := r.readRecords(w, from+commitHeaderBytes, h.at, func(datafile.Position) {}); err != nil {
				return err
			}
		}
	}
	if h.at >= r.Known {
		switch c, err := w.commit(r.Salt, h.at); {
		case err != nil:
			return err
		case !c.readable || !c.intact:
			return errTorn
		}
	}
	r.end = h.end()
	return r.readRecords(w, h.at+commitHeaderBytes, h.at+commitHeaderBytes+datafile.Position(h.records), r.lose)
}

// readRecords steps over a bad record by its length. It never searches, since a batch may hold what looks like one.
func (r *salvage) readRecords(w *window, at, to datafile.Position, lose func(datafile.Position)) error {
	data, err := w.read(int64(at.Byte()), int64(to-at))
	for err == nil && at < to {
		record, size, _ := parseRecord(data)
		if size > 0 {
			err = r.visit(&record, at+datafile.Position(size))
		} else {
			lose(at)
			if len(data) < recordHeaderBytes {
				return nil
			}
			size = recordHeaderBytes + int(be.Uint32(data[recordHeaderBytes-4:]))
			if size == recordHeaderBytes || size > len(data) {
				return nil
			}
		}
		data, at = data[size:], at+datafile.Position(size)
	}
	return err
}
