package store

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

const catalogueFile = "catalogue.db"

// The catalogue has one key for the journal. A log's keys are logPrefix, its
// replica id and one of the tags below, which a segment's id follows.
var (
	journalKey = []byte("j")
	logPrefix  = []byte("l")
)

const (
	tagHead    = 'h'
	tagReplay  = 'r'
	tagSegment = 's'

	kindJournalState envelope.Kind = 16

	// logsPerUpdate bounds the memory of one transaction. Each log's entry is
	// right on its own, whichever journal is replayed over it.
	logsPerUpdate = 4096
)

// journalState says where the next start finds what the catalogue lacks.
type journalState struct {
	journalMark
	// Settled means that it lacks nothing: the store was closed, and no log awaits recovery.
	Settled bool
}

// catalogue is the stored state of every log.
type catalogue struct{ disk.Table }

func logKey(id ReplicaID, tag ...byte) []byte {
	key := make([]byte, 0, len(logPrefix)+replicaIDBytes+1+log.SegmentIDBytes)
	return append(id.appendTo(append(key, logPrefix...)), tag...)
}

// splitKey takes a log's key apart.
func splitKey(key []byte) (id ReplicaID, tag byte, rest []byte, err error) {
	key = key[len(logPrefix):]
	if len(key) <= replicaIDBytes ||
		key[replicaIDBytes] == tagSegment && len(key) != replicaIDBytes+1+log.SegmentIDBytes {
		return id, 0, nil, fmt.Errorf("the key %x is malformed", key)
	}
	return parseReplicaID([replicaIDBytes]byte(key)), key[replicaIDBytes], key[replicaIDBytes+1:], nil
}

// journalState returns false for a catalogue that no start has completed.
func (c catalogue) journalState() (state journalState, found bool, err error) {
	err = c.View(func(r disk.Reader) error {
		value := r.Get(journalKey)
		found = value != nil
		if !found {
			return nil
		}
		body, err := envelope.OpenAs(kindJournalState, 0, value)
		if err != nil || len(body) != 3*8+1 {
			return errors.Join(errors.New("the journal's entry cannot be read"), err)
		}
		state = journalState{journalMark{be.Uint64(body), be.Uint64(body[8:]), be.Uint64(body[16:])}, body[24] != 0}
		return nil
	})
	return state, found, err
}

func (c catalogue) setJournalState(state journalState) error {
	body := append(be.AppendUint64(be.AppendUint64(be.AppendUint64(nil, state.Salt), state.Generation), state.Sequence),
		0)
	if state.Settled {
		body[len(body)-1] = 1
	}
	return c.Update(func(w disk.Writer) error { return w.Put(journalKey, envelope.Seal(kindJournalState, 0, body)) })
}

// eachLog visits every log that has a head or a replay. One whose head is missing or damaged gets an empty summary.
func (c catalogue) eachLog(visit func(ReplicaID, log.Summary)) error {
	return c.View(func(r disk.Reader) error {
		var last ReplicaID
		return r.Scan(logPrefix, func(key, value []byte) error {
			id, tag, _, err := splitKey(key)
			if err != nil || id == last {
				return err
			}
			var summary log.Summary
			last = id
			if tag == tagHead {
				_, summary, err = log.Peek(value)
				if errors.Is(err, envelope.ErrUnknown) {
					return err
				}
			}
			visit(id, summary)
			return nil
		})
	})
}

// load returns all that is stored of a log, and whether that includes a replay.
func (c catalogue) load(id ReplicaID) (stored log.Stored, replayed bool, err error) {
	err = c.View(func(r disk.Reader) error {
		return r.Scan(logKey(id), func(key, value []byte) error {
			_, tag, rest, err := splitKey(key)
			switch tag {
			case tagHead:
				stored.Head = bytes.Clone(value)
			case tagReplay:
				stored.Replay, err = log.DecodeReplay(value)
				replayed = true
			case tagSegment:
				segment := log.ParseSegmentID([log.SegmentIDBytes]byte(rest))
				stored.Segments = append(stored.Segments, log.SegmentRecord{ID: segment, Record: bytes.Clone(value)})
			}
			return err
		})
	})
	return stored, replayed, err
}

// logUpdate is one change to one log's keys.
type logUpdate struct {
	id       ReplicaID
	snapshot *log.Snapshot // replaces the replay
	replay   *log.Replay   // if both are nil, the log is deleted
}

// store writes updates in order, and returns those that it could not. Updates
// sorted by id are cheapest, since bbolt then inserts at the end of its pages.
func (c catalogue) store(updates []logUpdate) ([]logUpdate, error) {
	for len(updates) > 0 {
		n := min(len(updates), logsPerUpdate)
		err := c.Update(func(w disk.Writer) error {
			for _, update := range updates[:n] {
				if err := update.write(w); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return updates, err
		}
		for _, update := range updates[:n] {
			if update.snapshot != nil {
				update.snapshot.Stored()
			}
		}
		updates = updates[n:]
	}
	return nil, nil
}

func (u logUpdate) write(w disk.Writer) error {
	switch {
	case u.replay != nil:
		return w.Put(logKey(u.id, tagReplay), u.replay.Encode())
	case u.snapshot == nil:
		return errors.Join(w.DeletePrefix(logKey(u.id)), w.DeletePrefix(abortsKey(u.id)))
	}
	err := errors.Join(w.Put(logKey(u.id, tagHead), u.snapshot.Head), w.Delete(logKey(u.id, tagReplay)))
	if u.snapshot.Aborts != nil {
		err = errors.Join(err, writeAborts(w, u.id, u.snapshot.Aborts))
	}
	for _, id := range u.snapshot.Dropped {
		err = errors.Join(err, w.Delete(id.AppendTo(logKey(u.id, tagSegment))))
	}
	for _, segment := range u.snapshot.Segments {
		err = errors.Join(err, w.Put(segment.ID.AppendTo(logKey(u.id, tagSegment)), segment.Record))
	}
	return err
}
