package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	// uncheckedBytes start a batch, and are not under its checksum.
	uncheckedBytes = 17
	// findTime is enough for a journal file to be finished, and then scrubbed.
	findTime = 70*time.Second + 2*scrubTime
)

// flipBit damages a committed batch of which another replica has a good copy, so every flip must be healed.
// It needs log.sync: without it any crash casts doubt on a replica, and the damaged one may be the last trusted.
func (w *world) flipBit(rng *rand.Rand) {
	synctest.Wait() // so that no file goes away meanwhile
	h, p := w.victim(rng), oneOf(rng, w.partitions...)
	id, held := p.replicaOn(h.id, w.image)
	if !held || !w.sync || !h.serving() || h.doom != nil || w.budget != oneLoss || w.loss != nil ||
		len(p.in(w.image).ISR) < 2 {
		return
	}
	data := h.run.committedBatch(id, rng)
	if data == nil {
		return
	}
	position, bit := rng.IntN(len(data)), rng.IntN(8)
	if rng.IntN(2) == 0 {
		position %= uncheckedBytes
	}
	names, _ := h.disk.List(datafile.Folder)
	flipped := false
	for _, name := range names {
		if file, ok := datafile.ParseName(name); ok && w.flipIn(h, file, data, position, bit) {
			w.trace.add("FLIP n%d %s in %s, bit %d of byte %d of a batch", h.id, p, name, bit, position)
			flipped = true
		}
	}
	if flipped && w.afford(h, &id) {
		h.flipped = append(h.flipped, id)
		if rng.IntN(2) == 0 { // so that the damage is copied before the scrub finds it
			w.move(p, rng)
		}
	}
}

func (r *run) committedBatch(id store.ReplicaID, rng *rand.Rand) []byte {
	bounds := r.parts.Store.Summary(id).Bounds
	if bounds.Start == bounds.HighWatermark {
		return nil
	}
	l, err := r.parts.Store.Log(id, nil, kafka.TimestampOf(time.Now()))
	if err != nil {
		return nil
	}
	defer l.Release()
	start := l.Records().LocalStart()
	if start == bounds.HighWatermark {
		return nil
	}
	offset := start + kafka.Offset(rng.Int64N(int64(bounds.HighWatermark-start)))
	slice, err := l.Records().Read(log.Query{Offset: offset, AtLeastOne: true})
	data, readErr := slice.Bytes()
	if err != nil || readErr != nil {
		return nil
	}
	return data
}

// flipIn flips a bit of a batch if the file has it. In a file without a directory it spares what recovery cannot do
// without, which is headers and markers, and the last commits, in which damage passes for a torn write.
func (w *world) flipIn(h *host, id datafile.ID, data []byte, position, bit int) bool {
	content := w.readFile(h.disk, id.Name())
	at := bytes.Index(content, data)
	if at < 0 {
		return false
	}
	if !h.isFinished(id) {
		header, err := batch.ParseHeader(data)
		w.must(err)
		salt := content[:8] // it begins each commit
		if header.Attributes.Has(batch.Control) || header.Count == 0 || bytes.Count(content[at:], salt) < 3 {
			return false
		}
		position = batch.HeaderBytes + position%(len(data)-batch.HeaderBytes)
	}
	file, err := h.disk.Open(id.Name())
	w.must(err)
	defer file.Close()
	_, err = file.WriteAt([]byte{data[position] ^ 1<<bit}, int64(at+position))
	w.must(errors.Join(err, file.Sync()))
	return true
}

func (h *host) isFinished(id datafile.ID) bool {
	files := datafile.NewFiles(h.disk, 1)
	defer files.Close()
	_, err := files.Directory(id)
	return err == nil
}

// healed reads every replica that had a bit flipped. The nodes have had time to find that, so this must find nothing.
func (w *world) healed() error {
	for _, h := range w.serving() {
		for _, id := range h.flipped {
			s := h.run.parts.Store
			_, err := s.Verify(id, 0, func() bool { return true })
			if ranges, _ := s.Damage(id); err != nil || len(ranges) > 0 {
				return errors.Join(err, fmt.Errorf("%v on n%d is damaged in %v", id, h.id, ranges))
			}
		}
	}
	return nil
}
