package load

import (
	"bytes"
	"errors"
	"fmt"
)

// checker knows what each partition should hold, and follows one reading of it.
// Different partitions may be checked concurrently.
type checker struct {
	partitions []expected
}

type expected struct {
	streams []stream
	end     int64 // the offset after the last acknowledged record
	next    int64 // the offset that the reading has reached
}

// stream is what one connection wrote to one partition. Streams may interleave in any way.
type stream struct {
	cycle         []batch
	written, seen int
}

func newChecker(shape Shape, scripts []*script) *checker {
	c := &checker{partitions: make([]expected, shape.Partitions)}
	for _, s := range scripts {
		for stop, group := range s.route {
			visits := (s.acknowledged - stop + len(s.route) - 1) / len(s.route)
			for i := range shape.PerRequest {
				written := stream{written: visits}
				for frame := stop; frame < len(s.batches); frame += len(s.route) {
					written.cycle = append(written.cycle, s.batches[frame][i])
				}
				partition := &c.partitions[group*shape.PerRequest+i]
				partition.streams = append(partition.streams, written)
				partition.end += int64(visits * shape.PerBatch)
			}
		}
	}
	return c
}

// batch accepts the next batch of a partition if it is, byte for byte, the next that some connection wrote there.
func (c *checker) batch(partition int32, b batch) error {
	want := &c.partitions[partition]
	if b.baseOffset() != want.next {
		return fmt.Errorf("the next batch starts at offset %d, not %d", b.baseOffset(), want.next)
	}
	if !b.intact() {
		return errors.New("a batch fails its CRC")
	}
	for i := range want.streams {
		s := &want.streams[i]
		if s.seen < s.written && bytes.Equal(b.content(), s.cycle[s.seen%len(s.cycle)].content()) {
			s.seen++
			want.next = b.nextOffset()
			return nil
		}
	}
	return errors.New("a batch is repeated, out of order or was never written here")
}

// complete fails unless every acknowledged batch has been seen.
func (c *checker) complete() error {
	for partition, want := range c.partitions {
		if want.next != want.end {
			return fmt.Errorf("partition %d: read %d records of %d", partition, want.next, want.end)
		}
	}
	return nil
}
