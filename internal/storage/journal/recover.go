package journal

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
)

// Source is the part of a journal that no checkpoint has passed.
type Source struct {
	FS    disk.FS
	Salt  Salt
	From  datafile.ID       // the first file, which need not exist yet
	Known datafile.Position // the last checkpoint saw the journal synced up to here
}

// Past is what a Source holds.
type Past struct {
	Files []File
	End   datafile.Position // of the last whole commit, or the start of Source.From
	// DamagedTo is the end of the last commit with a damaged batch, or 0. Settle may cut off what vouches for that
	// commit, so this must first be stored, to be a later Source's Known.
	DamagedTo datafile.Position

	vouched datafile.Position // all below it is known to have been synced
	present []datafile.ID     // the files that exist, from Source.From on
}

// Next returns the file in which the journal goes on. No file is written again once a run has ended.
func (p *Past) Next() datafile.ID {
	if p.End.Byte() == 0 {
		return p.End.File()
	}
	return p.End.File() + 1
}

// Damage means that records which had been synced cannot be read, so nobody can tell which logs they changed.
type Damage struct {
	File     string
	Position uint32
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is missing, or damaged at byte %d, in records that had been synced", d.File, d.Position)
}

// Visit takes a record, and the position of its end. The record lasts for the call.
type Visit func(r *Record, end datafile.Position) error

// Read visits the records of the whole commits, in order, and changes nothing. What follows them is a torn write, which
// nobody was promised, unless something says that it had been synced: then Read returns a *Damage.
func (s Source) Read(visit Visit) (*Past, error) {
	present, err := s.list()
	if err != nil {
		return nil, err
	}
	r := replay{Source: s, Past: &Past{End: s.From.At(0), vouched: s.Known, present: present}, visit: visit}
	for i, id := range present {
		if id != s.From+datafile.ID(i) {
			break
		}
		if err := r.readFile(id); err != nil {
			return nil, err
		}
		if r.End.File() != id {
			break
		}
	}
	synced, err := r.wasSynced(r.End)
	//rule:storage-damage-is-not-torn
	if err != nil || !synced {
		return r.Past, err
	}
	at := r.End
	if r.sealedAt == at { // the file is whole, so the next is at fault
		at = r.Next().At(0)
	}
	return r.Past, &Damage{File: s.FS.Path(at.File().Name()), Position: at.Byte()}
}

// Settle makes what Read has found the whole truth, durably, before any of it is served or anything follows it.
func (s Source) Settle(p *Past) error {
	if len(p.present) == 0 {
		return nil
	}
	for _, id := range p.present {
		if id >= p.Next() {
			if err := s.FS.Remove(id.Name()); err != nil {
				return err
			}
		}
	}
	for _, f := range p.Files {
		if err := s.settleFile(f.End, max(p.vouched, f.ID().At(0))); err != nil {
			return err
		}
	}
	if err := s.FS.Sync(datafile.Folder); err != nil {
		return &disk.SyncError{Cause: err}
	}
	return nil
}

// settleFile cuts a file off at its last whole commit, and syncs it. What nothing vouches for is written over itself
// first: after a sync that failed in an earlier run, the kernel may hold it as clean pages that the disk never got.
func (s Source) settleFile(end, vouched datafile.Position) error {
	f, err := s.FS.Open(end.File().Name())
	if err != nil {
		return err
	}
	defer f.Close()
	//rule:storage-rewrite-unvouched
	if vouched < end {
		from, size := int64(vouched.Byte()), int64(end-vouched)
		_, err = io.CopyBuffer(io.NewOffsetWriter(f, from), io.NewSectionReader(f, from, size), make([]byte, readBytes))
	}
	if err := errors.Join(err, f.Truncate(int64(end.Byte()))); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return &disk.SyncError{Cause: err}
	}
	return nil
}

type replay struct {
	Source
	*Past
	visit    Visit
	searched bool              // vouched takes every commit into account, also those past End
	sealedAt datafile.Position // where the last file that was read is known to end
}

// readFile goes on from End through the commits of one file.
func (r *replay) readFile(id datafile.ID) error {
	w, err := openWindow(r.FS, id)
	if err != nil {
		return err
	}
	defer w.close()
	described := File{End: id.At(0), Began: time.Now()}
	for {
		c, err := w.commit(r.Salt, described.End)
		if err != nil {
			return err
		}
		whole, err := r.isWhole(&c)
		if err != nil {
			return err
		}
		if !whole {
			break
		}
		if err := c.each(r.visit); err != nil {
			return err
		}
		r.End, r.vouched = c.end(), max(r.vouched, c.synced)
		if !c.intact {
			r.DamagedTo = c.end()
		}
		described.End = c.end()
		described.Batches += c.batches
		described.Payload += c.payload
	}
	if described.End.Byte() > 0 {
		r.Files = append(r.Files, described)
		if int64(described.End.Byte()) == w.size {
			r.sealedAt = described.End
		}
	}
	return nil
}

// isWhole reports whether a commit is the next one, and all of it reached the disk.
func (r *replay) isWhole(c *commit) (bool, error) {
	switch first := r.End == r.From.At(0); {
	case !c.readable || !first && c.follows != r.End:
		return false, nil
	case c.intact:
		return true, nil
	default:
		// Some batch is bad. If it had been synced, that is damage to it alone, which reads will find.
		return r.wasSynced(c.at)
	}
}

// wasSynced reports whether the journal is known to have been synced beyond a position.
func (r *replay) wasSynced(at datafile.Position) (bool, error) {
	if r.vouched > at || r.searched {
		return r.vouched > at, nil
	}
	r.searched = true
	for _, id := range r.present {
		if id < at.File() {
			continue
		}
		err := r.eachHeader(max(at, id.At(0)), func(_ *window, h *commitHeader) error {
			r.vouched = max(r.vouched, h.synced)
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	return r.vouched > at, nil
}
