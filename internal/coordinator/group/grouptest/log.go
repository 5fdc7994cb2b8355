// Package grouptest gives tests a coordinator's log in memory, whose syncs they
// can hold back and whose calls they can make fail.
package grouptest

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/kafka"
)

// Faults is how a Log misbehaves. The zero value is a healthy log.
type Faults struct {
	HoldSyncs bool  // appended records do not become durable
	HoldLoads bool  // Load waits
	Append    error // returned by Append
	Load      error // returned by Load, after it has visited one record
}

// Log implements group.Log. It learns of a new epoch from Load, and then refuses appends in older ones.
type Log struct {
	mu      sync.Mutex
	faults  Faults
	changed chan struct{} // closed and replaced when the faults change
	epochs  map[kafka.Partition]kafka.Epoch
	records map[kafka.Partition][]group.Record
	durable map[kafka.Partition][]group.Record // a prefix of records
}

// NewLog returns an empty, healthy log.
func NewLog() *Log {
	return &Log{
		changed: make(chan struct{}),
		epochs:  make(map[kafka.Partition]kafka.Epoch),
		records: make(map[kafka.Partition][]group.Record),
		durable: make(map[kafka.Partition][]group.Record),
	}
}

// Set replaces the faults. Unless syncs are held, everything becomes durable.
func (l *Log) Set(faults Faults) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults = faults
	if !faults.HoldSyncs {
		l.durable = maps.Clone(l.records)
	}
	close(l.changed)
	l.changed = make(chan struct{})
}

// Crash returns a healthy log with only the records that were durable.
func (l *Log) Crash() *Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	survivor := NewLog()
	for p, records := range l.durable {
		survivor.records[p] = slices.Clone(records)
	}
	survivor.Set(Faults{})
	return survivor
}

// Len returns the number of records in all partitions, durable or not.
func (l *Log) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	total := 0
	for _, records := range l.records {
		total += len(records)
	}
	return total
}

// Load implements group.Log. It spoils each record's bytes after the visit.
func (l *Log) Load(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, visit func(group.Record) error) error {
	var (
		records []group.Record
		failure error
	)
	err := l.until(ctx, func() bool {
		l.epochs[p] = max(l.epochs[p], epoch)
		records, failure = l.records[p], l.faults.Load
		return !l.faults.HoldLoads && len(l.durable[p]) == len(records)
	})
	if err != nil {
		return err
	}
	for _, record := range records {
		lent := group.Record{
			Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value), Txn: record.Txn, Marker: record.Marker,
		}
		for _, header := range record.Headers {
			lent.Headers = append(lent.Headers, kmsg.Header{Key: header.Key, Value: bytes.Clone(header.Value)})
		}
		if err := visit(lent); err != nil {
			return err
		}
		clear(lent.Key)
		clear(lent.Value)
		for _, header := range lent.Headers {
			clear(header.Value)
		}
		if failure != nil {
			break
		}
	}
	return failure
}

// Append implements group.Log.
func (l *Log) Append(p kafka.Partition, epoch kafka.Epoch, records []group.Record) (kafka.Offset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch < l.epochs[p] {
		return kafka.NoOffset, kerr.NotLeaderForPartition
	}
	if l.faults.Append != nil {
		return kafka.NoOffset, l.faults.Append
	}
	l.records[p] = append(l.records[p], records...)
	if !l.faults.HoldSyncs {
		l.durable[p] = l.records[p]
	}
	return kafka.Offset(len(l.records[p])), nil
}

// Await implements group.Log.
func (l *Log) Await(ctx context.Context, p kafka.Partition, _ kafka.Epoch, end kafka.Offset) error {
	return l.until(ctx, func() bool { return kafka.Offset(len(l.durable[p])) >= end })
}

// until waits for a condition, which it evaluates under the lock.
func (l *Log) until(ctx context.Context, condition func() bool) error {
	for {
		l.mu.Lock()
		met, changed := condition(), l.changed
		l.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
