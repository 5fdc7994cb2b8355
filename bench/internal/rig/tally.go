package rig

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

type place struct {
	topic     string
	partition int32
}

func (p place) String() string { return fmt.Sprintf("%s/%d", p.topic, p.partition) }

// valueAt is the record that belongs at an offset, and nowhere else.
func valueAt(p place, offset int64) string { return fmt.Sprintf("%v@%d", p, offset) }

// tally checks one reading of a fleet.
type tally struct {
	end     int64
	next    map[place]int64
	missing int64
}

func newTally(topics []string, perTopic int, end int64) *tally {
	t := &tally{end: end, next: map[place]int64{}, missing: int64(len(topics)*perTopic) * end}
	for _, topic := range topics {
		for partition := range int32(perTopic) {
			t.next[place{topic, partition}] = 0
		}
	}
	return t
}

func (t *tally) checkEnds(ends kadm.ListedOffsets) error {
	for p := range t.next {
		end, listed := ends.Lookup(p.topic, p.partition)
		if !listed {
			return fmt.Errorf("partition %v is gone", p)
		}
		if end.Offset != t.end {
			return fmt.Errorf("partition %v holds %d records, and %d were acknowledged", p, end.Offset, t.end)
		}
	}
	return nil
}

func (t *tally) add(record *kgo.Record) error {
	p := place{record.Topic, record.Partition}
	next, known := t.next[p]
	switch {
	case !known || next == t.end:
		return fmt.Errorf("partition %v gave offset %d, which is one record too many", p, record.Offset)
	case record.Offset != next:
		return fmt.Errorf("partition %v gave offset %d instead of %d", p, record.Offset, next)
	case string(record.Value) != valueAt(p, next):
		return fmt.Errorf("partition %v has %q at offset %d instead of %q", p, record.Value, next, valueAt(p, next))
	}
	t.next[p]++
	t.missing--
	return nil
}
