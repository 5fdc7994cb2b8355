//go:build linux

package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datadir"
	storagedisk "github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
	storageupgrade "github.com/partita-log/partita/internal/storage/upgrade"
	"github.com/partita-log/partita/test/broker"
)

// Places in a record batch.
const (
	lengthEnd   = 12
	checksumEnd = 21
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// storedLogs returns the batches of every replica in the directory of a node that has stopped.
// It converts a directory of the first release, so that must be a copy.
func storedLogs(dataDir string, node int32) (_ map[replicaKey]localLog, err error) {
	logger := slog.New(slog.DiscardHandler)
	dir, err := datadir.Open(dataDir, kafka.NodeID(node), func(storagedisk.FS, uint64) error {
		return errors.New("it is empty")
	})
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := storageupgrade.Run(context.Background(), dir, logger); err != nil {
		return nil, err
	}
	files := dir.FS
	settings := testutil.Get(config.Load(config.Sources{})).Resolve(nil, nil)
	s, err := store.Open(store.Options{
		FS: files, Reserve: store.NewReserve(files, 0), Settings: func() *config.Broker { return settings },
		OpenFiles: 16, Logger: logger, OnFatal: func(error) {}, // calls return it too
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	logs := map[replicaKey]localLog{}
	for _, id := range s.Replicas() {
		logs[replicaKey{id.Topic, int32(id.Partition)}], err = storedLog(s, id)
		if err != nil {
			return nil, fmt.Errorf("%v in %s: %w", id, dataDir, err)
		}
	}
	return logs, nil
}

// runningLogs is storedLogs for a node that runs. It stops the node for as long as it takes to copy its directory,
// which is then as after a crash. The copy goes into an empty folder, which it removes.
func runningLogs(node *broker.Broker, folder string) (map[replicaKey]localLog, error) {
	defer os.RemoveAll(folder)
	if err := node.Pause(); err != nil {
		return nil, err
	}
	err := testutil.Poll(recoveryLimit, func() error {
		return unless(isStopped(node.Pid()), "the node has not stopped")
	})
	if err == nil {
		err = copyDirectory(node.DataDir, folder)
	}
	if err := errors.Join(err, node.Resume()); err != nil {
		return nil, err
	}
	return storedLogs(folder, node.ID)
}

func isStopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	return !slices.ContainsFunc(threads, func(file string) bool {
		stat, err := os.ReadFile(file)
		return err == nil && !bytes.Contains(stat, []byte(") T "))
	})
}

// copyDirectory links the packs, which recovery never writes to.
func copyDirectory(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(target, 0o700)
		case filepath.Ext(name) == ".pack" && os.Link(source, target) == nil:
			return nil
		}
		content, err := os.ReadFile(source)
		return errors.Join(err, os.WriteFile(target, content, 0o600))
	})
}

type replicaKey struct {
	topic  [16]byte
	number int32
}

// localLog is the batches that a replica holds itself.
type localLog struct {
	start int64
	data  []byte
}

func storedLog(s *store.Store, id store.ReplicaID) (all localLog, err error) {
	l, err := s.Log(id, nil, kafka.TimestampOf(time.Now()))
	if err != nil {
		return all, err
	}
	defer l.Release()
	all.start = int64(l.Records().LocalStart())
	for copier := (log.Copier{Next: kafka.Offset(all.start)}); ; {
		batches, err := l.Records().Copy(&copier, 1<<20)
		data, readErr := batches.Bytes()
		if err := errors.Join(err, readErr); err != nil || len(data) == 0 {
			return all, err
		}
		all.data = append(all.data, data...)
	}
}

// storedBatch is a record batch of a replica.
type storedBatch struct {
	kmsg.RecordBatch
	raw []byte
}

// readReplica returns the batches below an offset, which must all be there and intact.
func readReplica(data []byte, end int64) (batches []storedBatch, err error) {
	for next := int64(0); next < end; {
		if len(data) == 0 {
			return nil, fmt.Errorf("it ends at offset %d, short of %d", next, end)
		}
		var b storedBatch
		if err := b.parse(data, next); err != nil {
			return nil, err
		}
		batches, data = append(batches, b), data[len(b.raw):]
		next = b.end()
	}
	return batches, nil
}

func (b *storedBatch) end() int64 { return b.FirstOffset + int64(b.LastOffsetDelta) + 1 }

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

// readIdentical returns the batches below an offset if all replicas hold the same bytes.
func readIdentical(replicas [][]byte, end int64) (agreed []storedBatch, err error) {
	for i, data := range replicas {
		batches, err := readReplica(data, end)
		if err != nil {
			return nil, fmt.Errorf("replica %d: %w", i, err)
		}
		if i == 0 {
			agreed = batches
		}
		for j, b := range batches {
			if !bytes.Equal(b.raw, agreed[j].raw) {
				return nil, fmt.Errorf("replicas 0 and %d differ at offset %d", i, b.FirstOffset)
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
				return nil, fmt.Errorf("the batch at offset %d: %w", b.FirstOffset, err)
			}
			id, err := identify(record.Value)
			if err != nil {
				return nil, fmt.Errorf("the batch at offset %d: %w", b.FirstOffset, err)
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
	first, second := batch(0, 1, "a"), batch(1, 1, "b")
	flipped := slices.Clone(second)
	flipped[len(flipped)-1] ^= 1
	for name, c := range map[string]struct {
		batches [][]byte
		want    string
	}{
		"the same":           {[][]byte{first, second}, ""},
		"torn above the end": {[][]byte{first, second, first[:20]}, ""},
		"another record":     {[][]byte{first, batch(1, 1, "c")}, "differ at offset 1"},
		"another epoch":      {[][]byte{first, batch(1, 2, "b")}, "differ at offset 1"},
		"flipped bit":        {[][]byte{first, flipped}, "checksum"},
		"gap":                {[][]byte{second}, "in place of 0"},
		"short":              {[][]byte{first}, "short of 2"},
		"torn":               {[][]byte{first, second[:20]}, "no whole batch"},
		"missing":            {nil, "short of 2"},
	} {
		_, err := readIdentical([][]byte{slices.Concat(first, second), slices.Concat(c.batches...)}, 2)
		expectViolation(t, name, err, c.want)
	}
}
