//go:build linux

package faults

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
)

// Places in a record batch.
const (
	lengthEnd   = 12
	checksumEnd = 21
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	segmentName = regexp.MustCompile(`^(\d{20})(?:\.g(\d+))?\.log$`)
)

// replicaDir returns the folder of a node's newest replica of a partition, or "" if it has none.
func replicaDir(dataDir string, topicID [16]byte, number int32) (string, error) {
	entries, err := os.ReadDir(filepath.Join(dataDir, "logs"))
	prefix := fmt.Sprintf("%s-%d-", base64.RawURLEncoding.EncodeToString(topicID[:]), number)
	dir, newest := "", -1
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), prefix)
		if index, err := strconv.Atoi(suffix); ours && err == nil && index > newest {
			dir, newest = filepath.Join(dataDir, "logs", entry.Name()), index
		}
	}
	return dir, err
}

// liveSegments returns a replica's segment files in order. One that a cut has dropped stays
// in the folder until a checkpoint, but a later generation begins at or below its base.
func liveSegments(dir string) ([]string, error) {
	type segment struct {
		file             string
		base, generation int
	}
	entries, err := os.ReadDir(dir) // sorted by name, and so by base
	var segments []segment
	for _, entry := range entries {
		if parts := segmentName.FindStringSubmatch(entry.Name()); parts != nil {
			base, _ := strconv.Atoi(parts[1])
			generation, _ := strconv.Atoi(parts[2]) // 0 is left out
			segments = append(segments, segment{filepath.Join(dir, entry.Name()), base, generation})
		}
	}
	var files []string
	for _, s := range segments {
		if !slices.ContainsFunc(segments, func(later segment) bool {
			return later.generation > s.generation && later.base <= s.base
		}) {
			files = append(files, s.file)
		}
	}
	return files, err
}

// storedBatch is a record batch in a segment file.
type storedBatch struct {
	kmsg.RecordBatch
	raw      []byte
	file     string
	position int
}

// readReplica returns the batches below an offset, which must all be there and intact. The node may be running.
func readReplica(dir string, end int64) ([]storedBatch, error) {
	files, err := liveSegments(dir)
	if err != nil && end > 0 {
		return nil, err
	}
	var batches []storedBatch
	var next int64
	for _, file := range files {
		if next >= end {
			break
		}
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for position := 0; position < len(data) && next < end; {
			b := storedBatch{file: file, position: position}
			if err := b.parse(data[position:], next); err != nil {
				return nil, fmt.Errorf("byte %d of %s: %w", position, file, err)
			}
			batches = append(batches, b)
			position += len(b.raw)
			next = next + int64(b.LastOffsetDelta) + 1
		}
	}
	if next < end {
		return nil, fmt.Errorf("%s ends at offset %d, short of %d", dir, next, end)
	}
	return batches, nil
}

func (b *storedBatch) parse(data []byte, offset int64) error {
	if err := b.ReadFrom(data); err != nil {
		return fmt.Errorf("no whole batch: %w", err)
	}
	b.raw = data[:lengthEnd+b.Length]
	if crc32.Checksum(b.raw[checksumEnd:], castagnoli) != uint32(b.CRC) {
		return fmt.Errorf("the batch at offset %d has a wrong checksum", offset)
	}
	if b.FirstOffset != offset {
		return fmt.Errorf("a batch has offset %d in place of %d", b.FirstOffset, offset)
	}
	return nil
}

// readIdentical returns the batches below an offset if all replicas hold the same bytes, however
// those are split into files.
func readIdentical(dirs []string, end int64) (agreed []storedBatch, err error) {
	for i, dir := range dirs {
		batches, err := readReplica(dir, end)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			agreed = batches
		}
		for j, b := range batches {
			if other := agreed[j]; !bytes.Equal(b.raw, other.raw) {
				return nil, fmt.Errorf("replicas differ at offset %d: byte %d of %s, and byte %d of %s",
					b.FirstOffset, b.position, b.file, other.position, other.file)
			}
		}
	}
	return agreed, nil
}

// recordsOf decodes uncompressed batches.
func recordsOf(batches []storedBatch) ([]recordID, error) {
	var ids []recordID
	for _, b := range batches {
		for rest := b.Records; len(rest) > 0; {
			var record kmsg.Record
			if err := record.ReadFrom(rest); err != nil {
				return nil, fmt.Errorf("byte %d of %s: %w", b.position, b.file, err)
			}
			id, err := identify(record.Value)
			if err != nil {
				return nil, fmt.Errorf("byte %d of %s: %w", b.position, b.file, err)
			}
			length, size := binary.Varint(rest)
			ids, rest = append(ids, id), rest[size+int(length):]
		}
	}
	return ids, nil
}

func TestComparisonFindsEachDifference(t *testing.T) {
	batch := func(offset int64, epoch int32, records string) []byte {
		b := kmsg.RecordBatch{FirstOffset: offset, PartitionLeaderEpoch: epoch, Magic: 2, Records: []byte(records)}
		raw := b.AppendTo(nil)
		b.Length, b.CRC = int32(len(raw)-lengthEnd), int32(crc32.Checksum(raw[checksumEnd:], castagnoli))
		return b.AppendTo(nil)
	}
	replica := func(segments ...[]byte) string {
		dir := t.TempDir()
		for i, segment := range segments {
			testutil.Must(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%020d.log", i)), segment, 0o644))
		}
		return dir
	}
	first, second := batch(0, 1, "a"), batch(1, 1, "b")
	flipped := slices.Clone(second)
	flipped[len(flipped)-1] ^= 1
	cut := replica(first, batch(1, 0, "dropped"))
	testutil.Must(t, os.WriteFile(filepath.Join(cut, "00000000000000000001.g1.log"), second, 0o644))
	for name, c := range map[string]struct{ dir, want string }{
		"with a dropped file":    {cut, ""},
		"split into other files": {replica(first, second), ""},
		"torn above the end":     {replica(first, second, first[:20]), ""},
		"another record":         {replica(first, batch(1, 1, "c")), "differ at offset 1"},
		"another epoch":          {replica(first, batch(1, 2, "b")), "differ at offset 1"},
		"flipped bit":            {replica(first, flipped), "checksum"},
		"gap":                    {replica(second), "in place of 0"},
		"short":                  {replica(first), "short of 2"},
		"torn":                   {replica(first, second[:20]), "no whole batch"},
		"missing":                {"", "no such file"},
	} {
		_, err := readIdentical([]string{replica(slices.Concat(first, second)), c.dir}, 2)
		expectViolation(t, name, err, c.want)
	}
}
