package disktest

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

// Crash stops m as a power loss would, and returns what the next boot finds.
// Each unsynced sector, file size and folder entry survives or not as rng
// decides; a nil rng loses them all.
func (m *FS) Crash(rng *rand.Rand) *FS {
	survives := func() bool { return false }
	if rng != nil {
		// One rate for the whole crash reaches both "nearly all" and "nearly none".
		rate := []float64{0, 0.5, 0.9, 0.99}[rng.IntN(4)]
		survives = func() bool { return rng.Float64() < rate }
	}
	return m.successor(func(root *node) *node { return root.afterPowerLoss(survives) })
}

// Kill stops m as kill -9 would. The next process sees everything, but what was not synced is still at risk.
func (m *FS) Kill() *FS { return m.successor(func(root *node) *node { return root }) }

func (m *FS) successor(next func(root *node) *node) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped = true
	return &FS{root: next(m.root), capacity: m.capacity}
}

func (n *node) afterPowerLoss(survives func() bool) *node {
	if n.entries == nil {
		data := n.dataAfterPowerLoss(survives)
		return &node{data: data, syncedSize: int64(len(data)), rows: n.rows}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(n.entries)), maps.Keys(n.syncedEntries))
	slices.Sort(names)
	folder := newFolder()
	for _, name := range slices.Compact(names) {
		child := n.syncedEntries[name]
		if n.entries[name] != child && !slices.Contains(n.movedOut, name) && survives() {
			child = n.entries[name]
		}
		if child != nil {
			folder.entries[name] = child.afterPowerLoss(survives)
		}
	}
	folder.syncedEntries = maps.Clone(folder.entries)
	return folder
}

func (n *node) dataAfterPowerLoss(survives func() bool) []byte {
	size := int64(len(n.data))
	sizeSurvives := size == n.syncedSize || survives()
	data := append(bytes.Clone(n.data), make([]byte, max(n.syncedSize-size, 0))...)
	revert := func(at int64, synced []byte) {
		sector := data[min(at, int64(len(data))):min(at+sectorBytes, int64(len(data)))]
		clear(sector[copy(sector, synced):])
	}
	for at, synced := range n.dropped {
		revert(at, synced)
	}
	for _, at := range slices.Sorted(maps.Keys(n.undo)) {
		if !survives() {
			revert(at, n.undo[at])
		}
	}
	if sizeSurvives {
		return data[:size]
	}
	return data[:n.syncedSize]
}
