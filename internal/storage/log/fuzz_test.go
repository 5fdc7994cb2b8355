package log

import (
	"bytes"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// sealBatches mends the checksum of each batch that a segment's lengths describe.
func sealBatches(segment []byte) []byte {
	const lengthAt, bodyAt, checksumAt, checkedFrom = 8, 12, 17, 21
	segment = bytes.Clone(segment)
	for rest := segment; len(rest) >= batch.HeaderBytes; {
		end := bodyAt + int(be.Uint32(rest[lengthAt:]))
		if end < batch.HeaderBytes || end > len(rest) {
			break
		}
		be.PutUint32(rest[checksumAt:], envelope.Checksum(rest[checkedFrom:end]))
		rest = rest[end:]
	}
	return segment
}

// FuzzIndex reads through any index. One with bad checksums changes no answer.
// One with good ones is believed, but cannot make a read leave the segment.
func FuzzIndex(f *testing.F) {
	const batches = recentEntries + 1
	seed := newRig(f)
	seed.policy.IndexIntervalBytes = 1
	for range batches {
		seed.put("a=" + strings.Repeat("v", 40))
		seed.now++
	}
	stored := seed.store()
	segment := seed.readFile(firstFile)
	index := seed.readFile(firstIndex)
	f.Add(index, true, uint8(20))
	f.Add(index[:100], false, uint8(20))
	f.Add(bytes.Repeat([]byte{0xff}, len(index)), true, uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, sealed bool, at uint8) {
		r, offset := newRig(t), kafka.Offset(at%batches)
		data = bytes.Clone(data)
		for rest := data; sealed && len(rest) >= indexEntryBytes; rest = rest[indexEntryBytes:] {
			entry, _ := parseIndexEntry(rest)
			entry.appendTo(rest[:0])
		}
		r.must(r.files.WriteAt(firstFile, segment, 0))
		r.must(r.files.WriteAt(firstIndex, data, 0))
		var err error
		r.Log, _, err = Open(r.files, testDir, r.archive, stored, seed.now)
		r.must(err)
		if !sealed {
			if h := r.fetch(offset); h.Base != offset {
				t.Errorf("a read at %d gave %+v", offset, h)
			}
		} else if slice, err := r.Read(Query{Offset: offset, MaxBytes: 300}); err == nil &&
			slice.Position+int64(slice.Length) > int64(len(segment)) {
			t.Errorf("a read at %d gave %d bytes at %d, of %d", offset, slice.Length, slice.Position, len(segment))
		}
	})
}
