package batch

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

// A wake-up that is lost makes it hang.
func TestSeatsAdmitNoMoreThanTheirNumber(t *testing.T) {
	const count = 3
	s := newSeats(count)
	held := []*seat{s.take(), s.take(), s.take()}
	var (
		seated atomic.Int32
		users  sync.WaitGroup
	)
	seated.Store(count)
	for range 16 {
		users.Go(func() {
			for range 2000 {
				taken := s.take()
				if n := seated.Add(1); n > count {
					t.Errorf("%d are seated", n)
				}
				runtime.Gosched()
				seated.Add(-1)
				s.leave(taken)
			}
		})
	}
	for _, taken := range held {
		runtime.Gosched()
		seated.Add(-1)
		s.leave(taken)
	}
	users.Wait()
}

// With one small record, the admission is as large a part of the work as it gets.
func BenchmarkDecompressSideBySide(b *testing.B) {
	defer func(usual *seats) { inflating = usual }(inflating)
	inflating = newSeats(runtime.GOMAXPROCS(0) + 1) // which -cpu sets after the package has read it
	data := build(b, NewBuilder(Snappy).Add(now, nil, []byte("value")))
	h, err := ParseHeader(data)
	if err != nil {
		b.Fatal(err)
	}
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := withRecords(&h, data, func([]byte) error { return nil }); err != nil {
				b.Error(err)
			}
		}
	})
}
