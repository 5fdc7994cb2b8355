package store

import (
	"errors"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

// maxPackLogs bounds the logs that one pack keeps awake.
const maxPackLogs = 1 << 15

// rewriter lets one job at a time rewrite logs, which is what log.Rewrite asks for.
type rewriter struct {
	turn turn
	// stuck are the files that a repack could not empty, and when to try again. The repacker's goroutine owns it.
	stuck map[datafile.ID]stuckFile
}

// rewrite runs a job that writes packs of a level, and applies all the rewrites that it completes.
func (s *Store) rewrite(level uint8, job func(*packer) error) error {
	s.rewriter.turn.take()
	defer s.rewriter.turn.release()
	out := &packer{store: s, level: level}
	err := job(out)
	if finishErr := out.finish(); err == nil {
		return finishErr
	}
	return err
}

// packer implements log.Packer. A log's rewrites are applied only once their pack is finished and synced. The
// next checkpoint stores both the pack's name and the rows that name it; a crash before it leaves a stray.
type packer struct {
	store *Store
	level uint8
	log   *Log               // whose rewrites are being added
	class log.RetentionClass // that log's
	err   error              // the first failure of a pack, after which the job should end
	// yields marks a job that empties no file. It leaves a full disk the room to repack one, or nothing could be freed.
	yields bool
	// settled, if set, is called for each log that has had end, once all of its rewrites have been applied or refused.
	settled func(*Log)

	// The open pack, if file is not nil.
	file     disk.File
	writer   *datafile.Writer
	info     fileInfo
	budget   int64 // the size that it may grow to
	rewrites []*log.Rewrite
	logs     []*Log // theirs, each pinned
}

// begin precedes the rewrites of a log.
func (p *packer) begin(l *Log, policy *log.Config) error {
	p.store.awaitCheckpoint()
	p.log, p.class = l, policy.Class()
	return p.err
}

// end follows the rewrites of a log.
func (p *packer) end() {
	if n := len(p.logs); n == 0 || p.logs[n-1] != p.log {
		p.settled(p.log)
	}
	p.log = nil
}

// ExtentBytes leaves room for several extents in a pack.
func (p *packer) ExtentBytes() int64 { return p.store.sizes.file / 4 }

func (p *packer) Pack(bytes int64) (*datafile.Writer, error) {
	if p.file != nil && p.err == nil {
		overflows := int64(p.writer.End().Byte())+bytes > p.budget
		if overflows || p.class != p.info.Class || len(p.logs) >= maxPackLogs {
			p.err = p.finish()
		}
	}
	if p.file == nil && p.err == nil {
		p.err = p.open(bytes)
	}
	return p.writer, p.err
}

func (p *packer) Add(r *log.Rewrite) {
	p.rewrites = append(p.rewrites, r)
	if n := len(p.logs); n == 0 || p.logs[n-1] != p.log {
		p.log.pinAgain()
		p.logs = append(p.logs, p.log)
	}
}

// open begins a pack, if there is room for that many bytes beside what a checkpoint needs.
func (p *packer) open(bytes int64) error {
	s, c := p.store, &p.store.checkpointer
	room, err := s.roomForPacks()
	if err != nil {
		return err
	}
	if p.yields && s.Full() {
		room -= min(s.sizes.file, s.reserve.held.Load()/2)
	}
	if room < bytes {
		return ErrFull
	}
	c.turn.take()
	id := c.state.NextPack
	c.state.NextPack++
	c.turn.release()

	p.file, err = s.fs.Create(id.Name())
	if err != nil {
		p.file = nil
		return p.failed(err)
	}
	p.writer = datafile.NewWriter(p.file, id.At(0))
	p.info = fileInfo{ID: id, Finished: true, Level: p.level, Class: p.class}
	p.budget = min(room, s.sizes.file)
	return nil
}

// finish ends the open pack, if any, and applies its rewrites.
func (p *packer) finish() error {
	if p.file == nil {
		return nil
	}
	s := p.store
	defer func() {
		for _, l := range p.logs {
			l.unpin()
		}
		p.file, p.rewrites, p.logs = nil, nil, nil
	}()
	err := p.writer.Err()
	needed := p.writer.Extents() > 0
	if needed {
		err = p.makeDurable()
	}
	_ = p.file.Close() // it has been synced, or is not wanted
	if err != nil || !needed {
		err = errors.Join(err, s.fs.Remove(p.info.ID.Name()))
	}
	if err != nil {
		return p.failed(err)
	}
	p.apply(needed)
	return nil
}

func (p *packer) makeDurable() error {
	if err := p.writer.Finish(); err != nil {
		return err
	}
	//rule:storage-sync-pack
	if err := p.file.Sync(); err != nil {
		return &disk.SyncError{Cause: err}
	}
	//rule:storage-sync-pack-name
	return syncAll(p.store.fs, datafile.Folder)
}

// apply has the checkpointer's turn, so that no checkpoint sees the pack with only some of its rewrites.
func (p *packer) apply(needed bool) {
	s, c := p.store, &p.store.checkpointer
	c.turn.take()
	defer c.turn.release()
	if needed {
		p.info.Owners, p.info.Size = uint32(len(p.logs)), int64(p.writer.End().Byte())
		p.info.Batches, p.info.Payload = p.writer.Listed()
		*c.files.edit(p.info.ID) = p.info
	}
	for _, r := range p.rewrites {
		r.Apply() // what a rewrite that is refused has written is dead
	}
	for _, l := range p.logs {
		l.mark(changed)
		if p.settled != nil && l != p.log {
			p.settled(l)
		}
	}
	s.checkpointSoon.raise()
}

func (p *packer) failed(err error) error {
	switch s := p.store; {
	case isSyncError(err):
		return s.fail(err)
	case disk.IsFull(err):
		return ErrFull
	default:
		s.noteFailedWrite(err)
		return err
	}
}
