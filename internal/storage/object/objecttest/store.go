// Package objecttest has a bucket in memory that fails on demand, and the cases that every store must pass.
package objecttest

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/storage/object"
)

// Store is one client of a bucket in memory. It starts no goroutine and holds no lock while it waits, so it works
// under testing/synctest. Its Usage counts its own requests, failed ones too.
type Store struct {
	*object.Metered
	client *client
}

// New returns the first client of an empty bucket. The seed picks all faults.
func New(seed uint64) *Store {
	b := &bucket{objects: map[string]stored{}, random: rand.New(rand.NewPCG(seed, 0))}
	return b.connect()
}

// Client returns another client of the same bucket, which has faults and counts of its own.
func (s *Store) Client() *Store { return s.client.connect() }

// SetFaults replaces this client's faults. The zero value heals it, but late PUTs still land.
func (s *Store) SetFaults(faults Faults) {
	defer s.client.enter()()
	s.client.faults = faults
}

// AfterPut has a function called whenever this client has stored an object, before its PUT returns. It may wait.
// Nil ends that.
func (s *Store) AfterPut(call func(key string)) {
	defer s.client.enter()()
	s.client.afterPut = call
}

// Keys returns all keys in order. Like the methods below, it is no request and meets no fault.
func (s *Store) Keys() []string {
	defer s.client.enter()()
	return slices.Sorted(maps.Keys(s.client.objects))
}

// Bytes returns a copy of an object, and whether it exists.
func (s *Store) Bytes(key string) ([]byte, bool) {
	defer s.client.enter()()
	found, exists := s.client.objects[key]
	return bytes.Clone(found.data), exists
}

// Size returns the bytes of all objects together.
func (s *Store) Size() int64 {
	defer s.client.enter()()
	var total int64
	for _, o := range s.client.objects {
		total += int64(len(o.data))
	}
	return total
}

// Search returns, in order, the keys of the objects that hold these bytes.
func (s *Store) Search(needle []byte) []string {
	defer s.client.enter()()
	keys := slices.Sorted(maps.Keys(s.client.objects))
	return slices.DeleteFunc(keys, func(key string) bool { return !bytes.Contains(s.client.objects[key].data, needle) })
}

// Damage flips a bit of an object for good, at a position, or at a random one if that is negative.
// It reports whether the object has such a byte.
func (s *Store) Damage(key string, position int) bool {
	defer s.client.enter()()
	found := s.client.objects[key]
	if len(found.data) <= max(position, 0) {
		return false
	}
	if position < 0 {
		position = s.client.random.IntN(len(found.data))
	}
	found.data = s.client.flipped(found.data, position)
	s.client.objects[key] = found
	return true
}

// Lose removes an object, as a lifecycle rule would.
func (s *Store) Lose(key string) {
	defer s.client.enter()()
	delete(s.client.objects, key)
}

// bucket is what all clients share. Its lock also guards their faults.
type bucket struct {
	mu      sync.Mutex
	random  *rand.Rand
	objects map[string]stored
	late    []write // by time
}

// stored is an object. Its bytes never change, so readers share them.
type stored struct {
	data     []byte
	modified time.Time
}

type write struct {
	stored
	key      string
	ifAbsent bool
}

func (b *bucket) connect() *Store {
	c := &client{bucket: b}
	return &Store{object.NewMetered(c), c}
}

// enter locks the bucket, lands the late writes that are due, and returns the unlock.
func (b *bucket) enter() (leave func()) {
	b.mu.Lock()
	for len(b.late) > 0 && !b.late[0].modified.After(time.Now()) {
		b.land(b.late[0])
		b.late = b.late[1:]
	}
	return b.mu.Unlock
}

// land reports whether the write took effect.
func (b *bucket) land(w write) bool {
	if _, taken := b.objects[w.key]; taken && w.ifAbsent {
		return false
	}
	b.objects[w.key] = w.stored
	return true
}

// flipped returns a copy of data with one bit changed.
func (b *bucket) flipped(data []byte, position int) []byte {
	data = bytes.Clone(data)
	data[position] ^= 1 << b.random.IntN(8)
	return data
}
