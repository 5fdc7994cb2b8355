package upgrade

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// The catalogue has one key for the journal. A log's keys are logPrefix, its id and a tag, which a segment's id
// follows; or abortPrefix, its id and a marker's offset. All values but the journal's are lists of zigzag varints.
const (
	journalKey, logPrefix, abortPrefix = 'j', 'l', 'a'
	tagHead, tagReplay, tagSegment     = 'h', 'r', 's'

	kindHead, kindSegment, kindReplay, kindAbort envelope.Kind = 1, 2, 3, 4
	kindJournalState                             envelope.Kind = 16

	atTag = 1 + datafile.OwnerBytes
)

var errMalformed = errors.New("a record has a good checksum, but impossible fields")

type catalogue struct {
	disk.Table
	path string
}

// entry is what the catalogue has of one log, but for its aborts.
type entry struct {
	past     log.Past
	epoch    truncationEpoch
	bytes    int64 // of its segments
	segments []segment
	replay   replay
}

// segment describes the part of a segment's file that a checkpoint has synced.
type segment struct {
	segmentID
	end                             kafka.Offset
	size                            int64
	maxTimestamp, created, modified kafka.Timestamp
}

func (c catalogue) view(read func(disk.Reader) error) error {
	if err := c.View(read); err != nil {
		return fmt.Errorf("%s: %w; %s", c.path, err, restoreRemedy)
	}
	return nil
}

func keyOf(prefix byte, id store.ReplicaID) []byte {
	owner := id.Owner()
	return append([]byte{prefix}, owner[:]...)
}

// journalState returns nil for a catalogue that no start has completed.
func (c catalogue) journalState() (state *journalState, err error) {
	err = c.view(func(r disk.Reader) error {
		value := r.Get([]byte{journalKey})
		if value == nil {
			return nil
		}
		body, err := envelope.OpenAs(kindJournalState, 0, value)
		if err != nil || len(body) != 3*8+1 {
			return errors.New("the journal's entry cannot be read")
		}
		state = &journalState{parseMark(body), body[24] != 0}
		return nil
	})
	return state, err
}

// logs lists the logs that have an entry.
func (c catalogue) logs() (ids []store.ReplicaID, err error) {
	err = c.view(func(r disk.Reader) error {
		return r.Scan([]byte{logPrefix}, func(key, _ []byte) error {
			if len(key) <= atTag {
				return fmt.Errorf("the key %x is malformed", key)
			}
			if id := store.ReplicaOf(datafile.Owner(key[1:])); len(ids) == 0 || ids[len(ids)-1] != id {
				ids = append(ids, id)
			}
			return nil
		})
	})
	return ids, err
}

// entry is empty for a log that is newer than the last checkpoint.
func (c catalogue) entry(id store.ReplicaID) (*entry, error) {
	e := new(entry)
	return e, c.view(func(r disk.Reader) error {
		err := r.Scan(keyOf(logPrefix, id), func(key, value []byte) error { return e.add(key[atTag:], value) })
		if err == nil {
			err = e.check()
		}
		if err != nil {
			return fmt.Errorf("the entry of %s: %w", id, err)
		}
		return nil
	})
}

func (e *entry) add(tag, value []byte) error {
	switch {
	case len(tag) == 1 && tag[0] == tagHead:
		return decode(kindHead, value, e.readHead)
	case len(tag) == 1 && tag[0] == tagReplay:
		return decode(kindReplay, value, e.replay.read)
	case len(tag) == 1+segmentIDBytes && tag[0] == tagSegment:
		e.segments = append(e.segments, segment{segmentID: parseSegmentID(tag[1:])})
		return decode(kindSegment, value, e.segments[len(e.segments)-1].read)
	}
	return fmt.Errorf("a key that ends in %x is malformed", tag)
}

// check covers for the keys, which have no checksum. The file of a segment whose record is lost must not be deleted.
func (e *entry) check() error {
	var size int64
	var end kafka.Offset
	for _, s := range e.segments {
		if s.base < 0 || s.end <= max(s.base, end) || s.end > e.past.End || s.size <= 0 || s.size > math.MaxInt32*3/2 {
			return errMalformed
		}
		size, end = size+s.size, s.end
	}
	if size != e.bytes {
		return fmt.Errorf("its segments have %d bytes where its head counts %d", size, e.bytes)
	}
	_, err := log.NewImport(datafile.Owner{}, &e.past, 0)
	return err
}

func (c catalogue) aborts(id store.ReplicaID, visit func(log.Abort)) error {
	return c.view(func(r disk.Reader) error {
		return r.Scan(keyOf(abortPrefix, id), func(_, value []byte) error {
			var a log.Abort
			err := decode(kindAbort, value, func(in *kbin.Reader) {
				read(in, &a.Producer)
				read(in, &a.First, &a.Marker, &a.Stable)
			})
			if err != nil {
				return fmt.Errorf("an aborted transaction of %s: %w", id, err)
			}
			visit(a)
			return nil
		})
	})
}

func decode(kind envelope.Kind, record []byte, fields func(*kbin.Reader)) error {
	body, err := envelope.OpenAs(kind, 0, record)
	if err != nil {
		return err
	}
	in := kbin.Reader{Src: body}
	fields(&in)
	if !in.Ok() {
		return errMalformed
	}
	return nil
}

func read[T ~int64 | ~uint32](in *kbin.Reader, fields ...*T) {
	for _, field := range fields {
		*field = T(in.Varlong())
	}
}

func skip(in *kbin.Reader, fields int) {
	for range fields {
		in.Varlong()
	}
}

func (e *entry) readHead(in *kbin.Reader) {
	p := &e.past
	read(in, &e.epoch)
	read(in, &e.bytes)
	skip(in, 8) // the rest of the summary, which follows from the segments
	read(in, &p.Start, &p.HighWatermark, &p.End, &p.CleanedTo, &p.AbortedTo, &p.UnmarkedTo)
	p.Keyed = in.Varlong() != 0
	p.Lists = bytes.Clone(in.Src)
}

func (s *segment) read(in *kbin.Reader) {
	read(in, &s.end)
	read(in, &s.size)
	skip(in, 2) // they describe its sparse index
	read(in, &s.maxTimestamp, &s.created, &s.modified)
}

func (r *replay) read(in *kbin.Reader) {
	read(in, &r.start, &r.durable)
	for n := in.Varlong(); n > 0 && in.Ok(); n-- {
		var t truncation
		read(in, &t.epoch)
		read(in, &t.end)
		t.end = max(t.end, 0)
		r.truncations = append(r.truncations, t)
	}
}
