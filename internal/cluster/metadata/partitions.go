package metadata

import (
	"iter"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// chunkSize is how many partitions a change to one of them copies.
const chunkSize = 1024

// Partitions are those of one topic, numbered from 0. The zero value has none.
type Partitions struct {
	chunks [][]cell // all but the last are full, and none is empty
}

// cell is a partition as it is stored, in 24 bytes. What it points to is shared with the partitions that are alike.
type cell struct {
	leaderEpoch    kafka.Epoch
	partitionEpoch PartitionEpoch
	placement      *Placement
	assignedAt     *assignments
}

func (c cell) partition() Partition {
	return Partition{
		Leader: c.placement.Leader, LeaderEpoch: c.leaderEpoch, PartitionEpoch: c.partitionEpoch,
		MinISR: c.placement.MinISR, Replicas: c.placement.Replicas, ISR: c.placement.ISR,
		sets: &c.placement.ReplicaSets, stored: c.placement, assignedAt: c.assignedAt,
	}
}

// equal also holds between images that share nothing, as after loading a snapshot.
func (c cell) equal(other cell) bool {
	return c == other || c.leaderEpoch == other.leaderEpoch && c.partitionEpoch == other.partitionEpoch &&
		c.placement.key == other.placement.key && slices.Equal(*c.assignedAt, *other.assignedAt)
}

// PartitionsOf numbers partitions in the order given.
func PartitionsOf(partitions ...Partition) Partitions {
	return MakePartitions(len(partitions), func(number kafka.Partition) Partition { return partitions[number] })
}

// MakePartitions asks for each of count partitions in turn.
func MakePartitions(count int, partition func(kafka.Partition) Partition) Partitions {
	var shared pool
	return makeCells(count, func(number kafka.Partition) cell { return shared.cell(partition(number)) })
}

func makeCells(count int, next func(kafka.Partition) cell) Partitions {
	var chunks [][]cell
	for first := 0; first < count; first += chunkSize {
		chunk := make([]cell, min(chunkSize, count-first))
		for i := range chunk {
			chunk[i] = next(kafka.Partition(first + i))
		}
		chunks = append(chunks, chunk)
	}
	return Partitions{chunks}
}

// Len returns how many there are.
func (ps Partitions) Len() int {
	if len(ps.chunks) == 0 {
		return 0
	}
	last := len(ps.chunks) - 1
	return last*chunkSize + len(ps.chunks[last])
}

// Has reports whether a partition has the number.
func (ps Partitions) Has(number kafka.Partition) bool { return number >= 0 && int(number) < ps.Len() }

// At returns a partition, which must exist. It allocates nothing.
func (ps Partitions) At(number kafka.Partition) Partition { return ps.cell(number).partition() }

func (ps Partitions) cell(number kafka.Partition) cell {
	return ps.chunks[number/chunkSize][number%chunkSize]
}

// All visits the partitions in order.
func (ps Partitions) All() iter.Seq2[kafka.Partition, Partition] {
	return func(yield func(kafka.Partition, Partition) bool) {
		for number, c := range ps.cells() {
			if !yield(number, c.partition()) {
				return
			}
		}
	}
}

// PlacementAt returns the image's own placement of a partition, which must exist.
func (ps Partitions) PlacementAt(number kafka.Partition) *Placement { return ps.cell(number).placement }

// Placements visits PlacementAt of each partition in order.
func (ps Partitions) Placements() iter.Seq2[kafka.Partition, *Placement] {
	return func(yield func(kafka.Partition, *Placement) bool) {
		for number, c := range ps.cells() {
			if !yield(number, c.placement) {
				return
			}
		}
	}
}

func (ps Partitions) cells() iter.Seq2[kafka.Partition, cell] {
	return func(yield func(kafka.Partition, cell) bool) {
		for at, chunk := range ps.chunks {
			for i, c := range chunk {
				if !yield(kafka.Partition(at*chunkSize+i), c) {
					return
				}
			}
		}
	}
}

// Numbers visits the numbers in order.
func (ps Partitions) Numbers() iter.Seq[kafka.Partition] { return ps.ChangedSince(Partitions{}) }

// ChangedSince visits, in order, the numbers of the partitions that before lacks or has in another state.
// It looks only into the chunks that the two do not share.
func (ps Partitions) ChangedSince(before Partitions) iter.Seq[kafka.Partition] {
	return func(yield func(kafka.Partition) bool) {
		for at, chunk := range ps.chunks {
			var was []cell
			if at < len(before.chunks) {
				was = before.chunks[at]
			}
			if shares(was, chunk) {
				continue
			}
			for i, c := range chunk {
				if (i >= len(was) || !c.equal(was[i])) && !yield(kafka.Partition(at*chunkSize+i)) {
					return
				}
			}
		}
	}
}

// partitionsEditor changes a copy of Partitions, and copies each chunk at its first change.
type partitionsEditor struct {
	Partitions
	before Partitions
	copied int // cells
}

func (ps Partitions) edit() partitionsEditor {
	return partitionsEditor{Partitions: Partitions{slices.Clone(ps.chunks)}, before: ps}
}

// set replaces a partition, or adds the one whose number is Len.
func (e *partitionsEditor) set(number kafka.Partition, c cell) {
	at, i := int(number/chunkSize), int(number%chunkSize)
	if at == len(e.chunks) {
		e.chunks = append(e.chunks, nil)
	}
	if at < len(e.before.chunks) && shares(e.chunks[at], e.before.chunks[at]) {
		e.chunks[at] = slices.Clone(e.chunks[at])
		e.copied += len(e.chunks[at])
	}
	if i < len(e.chunks[at]) {
		e.chunks[at][i] = c
		return
	}
	if i == cap(e.chunks[at]) { // append would leave a full chunk with room to spare
		e.chunks[at] = append(make([]cell, 0, min(2*i+1, chunkSize)), e.chunks[at]...)
	}
	e.chunks[at] = append(e.chunks[at], c)
}
