package objecttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"testing/iotest"
	"time"

	"github.com/partita-log/partita/internal/storage/object"
)

// Faults is what goes wrong for one client. Each float is the chance, from 0 to 1, that a request meets that fault.
type Faults struct {
	Outage  bool          // every request fails
	Refused bool          // every request fails with object.ErrRefused
	Latency time.Duration // every request first waits for between half of this and all of it

	Throttled     float64       // a request fails, and has no effect
	LatePut       float64       // a PUT fails as timed out, and lands all the same
	LateBy        time.Duration // the longest that such a PUT takes to land
	CutListing    float64       // a listing ends early, with an error
	CutGet        float64       // a body ends early, with an error
	FlippedGet    float64       // a body has a wrong bit, and no error
	PartialDelete float64       // a deletion fails after some of its keys
}

// ErrInjected is in every error that a fault causes, apart from a refusal.
var ErrInjected = errors.New("injected fault")

// client is a [Store] without its counts.
type client struct {
	*bucket
	faults   Faults
	afterPut func(key string) // may be nil
}

func (c *client) String() string { return "memory://bucket" }

// meets draws a fault, under the lock.
func (c *client) meets(chance float64) bool { return chance > 0 && c.random.Float64() < chance }

// request waits out the latency, and unless a fault comes first runs serve under the lock.
func (c *client) request(ctx context.Context, serve func() error) error {
	if latency := c.drawLatency(); latency > 0 {
		select {
		case <-time.After(latency):
		case <-ctx.Done():
		}
	}
	defer c.enter()()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.faults.Refused:
		return fmt.Errorf("%w this client; heal its faults", object.ErrRefused)
	case c.faults.Outage:
		return fmt.Errorf("%w: the bucket cannot be reached", ErrInjected)
	case c.meets(c.faults.Throttled):
		return fmt.Errorf("%w: slow down", ErrInjected)
	}
	return serve()
}

func (c *client) drawLatency() time.Duration {
	defer c.enter()()
	return c.faults.Latency - c.upTo(c.faults.Latency/2)
}

func (c *client) upTo(limit time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(limit) + 1))
}

func (c *client) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	data := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(body, 0, size), data); err != nil {
		return fmt.Errorf("read the body of %s: %w", key, err)
	}
	return c.put(ctx, write{stored: stored{data: data}, key: key})
}

func (c *client) PutIfAbsent(ctx context.Context, key string, body []byte) error {
	return c.put(ctx, write{stored: stored{data: bytes.Clone(body)}, key: key, ifAbsent: true})
}

func (c *client) put(ctx context.Context, w write) error {
	if err := object.CheckKey(w.key); err != nil {
		return err
	}
	after := func(string) {}
	err := c.request(ctx, func() error {
		w.modified = time.Now()
		if c.meets(c.faults.LatePut) {
			w.modified = w.modified.Add(c.upTo(c.faults.LateBy))
			c.late = append(c.late, w)
			slices.SortStableFunc(c.late, func(a, b write) int { return a.modified.Compare(b.modified) })
			return fmt.Errorf("%w: the PUT of %s timed out", ErrInjected, w.key)
		}
		if !c.land(w) {
			return fmt.Errorf("%s: %w", w.key, object.ErrExists)
		}
		if c.afterPut != nil {
			after = c.afterPut
		}
		return nil
	})
	after(w.key)
	return err
}

func (c *client) Get(ctx context.Context, key string, from, length int64) (io.ReadCloser, error) {
	if length == 0 {
		return io.NopCloser(bytes.NewReader(nil)), nil
	}
	var body io.Reader
	err := c.request(ctx, func() error {
		found, exists := c.objects[key]
		switch {
		case !exists:
			return fmt.Errorf("%s: %w", key, object.ErrNotFound)
		case from > 0 && from >= int64(len(found.data)):
			return fmt.Errorf("%s has no byte %d: %w", key, from, io.ErrUnexpectedEOF)
		}
		body = c.body(found.data[from:], length)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return io.NopCloser(body), nil
}

// body returns the first length bytes of data, as the faults leave them.
func (c *client) body(data []byte, length int64) io.Reader {
	end := io.EOF
	if length > int64(len(data)) {
		end = io.ErrUnexpectedEOF
	} else if length >= 0 {
		data = data[:length]
	}
	if len(data) > 0 && c.meets(c.faults.FlippedGet) {
		data = c.flipped(data, c.random.IntN(len(data)))
	}
	if len(data) > 0 && c.meets(c.faults.CutGet) {
		data, end = data[:c.random.IntN(len(data))], fmt.Errorf("%w: the connection broke", ErrInjected)
	}
	return io.MultiReader(bytes.NewReader(data), iotest.ErrReader(end))
}

func (c *client) List(ctx context.Context, prefix string) iter.Seq2[object.Info, error] {
	return func(yield func(object.Info, error) bool) {
		var listed []object.Info
		err := c.request(ctx, func() error {
			for key, o := range c.objects {
				if strings.HasPrefix(key, prefix) {
					listed = append(listed, object.Info{Key: key, Size: int64(len(o.data)), Modified: o.modified})
				}
			}
			slices.SortFunc(listed, func(a, b object.Info) int { return strings.Compare(a.Key, b.Key) })
			if c.meets(c.faults.CutListing) {
				listed = listed[:c.random.IntN(len(listed)+1)]
				return fmt.Errorf("%w: the listing broke off", ErrInjected)
			}
			return nil
		})
		for _, info := range listed {
			if !yield(info, nil) {
				return
			}
		}
		if err != nil {
			yield(object.Info{}, err)
		}
	}
}

func (c *client) Delete(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	return c.request(ctx, func() (err error) {
		if c.meets(c.faults.PartialDelete) {
			keys, err = keys[:c.random.IntN(len(keys)+1)], fmt.Errorf("%w: the deletion broke off", ErrInjected)
		}
		for _, key := range keys {
			delete(c.objects, key)
		}
		return err
	})
}
