package object

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync/atomic"
)

// Kind is a kind of request.
type Kind int

// The kinds of request. PutIfAbsent counts as a Put.
const (
	KindPut Kind = iota
	KindGet
	KindList
	KindDelete
	kinds
)

// String returns the kind as a metric's label.
func (k Kind) String() string { return [kinds]string{"put", "get", "list", "delete"}[k] }

// Count is what the requests of one kind add up to.
type Count struct {
	Requests int64
	Bytes    int64 // of the objects that were stored, or that were read
	Errors   int64 // without ErrNotFound and ErrExists, which are answers, and without calls that were cancelled
}

// Usage has a count for each [Kind].
type Usage [kinds]Count

// Requests returns the requests of all kinds.
func (u Usage) Requests() int64 {
	var total int64
	for _, count := range u {
		total += count.Requests
	}
	return total
}

// pageKeys is the most keys that S3 lists in one reply, and deletes in one request.
const pageKeys = 1000

// Metered counts the use of a store. A listing or a deletion is a request for each thousand keys, as S3 bills it.
// The store's own retries are not seen.
type Metered struct {
	Store
	meters [kinds]meter
}

type meter struct{ requests, bytes, errors atomic.Int64 }

// NewMetered wraps a store.
func NewMetered(store Store) *Metered { return &Metered{Store: store} }

// Usage returns the counts so far.
func (m *Metered) Usage() Usage {
	var usage Usage
	for kind := range usage {
		of := &m.meters[kind]
		usage[kind] = Count{of.requests.Load(), of.bytes.Load(), of.errors.Load()}
	}
	return usage
}

// note counts an outcome, and returns its error.
func (m *meter) note(requests, bytes int64, err error) error {
	m.requests.Add(requests)
	switch {
	case err == nil:
		m.bytes.Add(bytes)
	case !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrExists) && !errors.Is(err, context.Canceled):
		m.errors.Add(1)
	}
	return err
}

// Put implements [Store].
func (m *Metered) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	return m.meters[KindPut].note(1, size, m.Store.Put(ctx, key, body, size))
}

// PutIfAbsent implements [Store].
func (m *Metered) PutIfAbsent(ctx context.Context, key string, body []byte) error {
	return m.meters[KindPut].note(1, int64(len(body)), m.Store.PutIfAbsent(ctx, key, body))
}

// Get implements [Store].
func (m *Metered) Get(ctx context.Context, key string, from, length int64) (io.ReadCloser, error) {
	body, err := m.Store.Get(ctx, key, from, length)
	if m.meters[KindGet].note(1, 0, err) != nil {
		return nil, err
	}
	return &meteredBody{ReadCloser: body, meter: &m.meters[KindGet]}, nil
}

type meteredBody struct {
	io.ReadCloser
	meter *meter
	ended bool
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.meter.bytes.Add(int64(n))
	if err != nil && err != io.EOF && !b.ended {
		b.ended = true
		return n, b.meter.note(0, 0, err)
	}
	return n, err
}

// List implements [Store].
func (m *Metered) List(ctx context.Context, prefix string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		of, seen := &m.meters[KindList], 0
		of.requests.Add(1)
		for info, err := range m.Store.List(ctx, prefix) {
			if seen > 0 && seen%pageKeys == 0 {
				of.requests.Add(1)
			}
			seen++
			if !yield(info, of.note(0, 0, err)) {
				return
			}
		}
	}
}

// Delete implements [Store].
func (m *Metered) Delete(ctx context.Context, keys []string) error {
	return m.meters[KindDelete].note(int64((len(keys)+pageKeys-1)/pageKeys), 0, m.Store.Delete(ctx, keys))
}
