package host

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// limitVolume ends a trial of the disk before the kernel slows writers to the disk's pace.
const limitVolume = 2 << 30

// Limit is something that the machine does with no broker in the way.
type Limit struct {
	Workers, Bytes int // each worker moves Bytes at a time
	// Loopback sends over TCP. Otherwise each worker appends to a file.
	Loopback bool
	// Wait has each step wait for a reply, or for a sync.
	Wait bool
}

// Measure returns the speed in MB/s. Files go into dir.
func (l Limit) Measure(dir string, duration time.Duration) (float64, error) {
	var steps []func([]byte) error
	for range l.Workers {
		step, end, err := l.open(dir)
		if err != nil {
			return 0, err
		}
		defer end()
		steps = append(steps, step)
	}
	var moved atomic.Int64
	var workers errgroup.Group
	start := time.Now()
	for _, step := range steps {
		workers.Go(func() error {
			for data := make([]byte, l.Bytes); time.Since(start) < duration &&
				(l.Loopback || moved.Load() < limitVolume); moved.Add(int64(l.Bytes)) {
				if err := step(data); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := workers.Wait()
	return float64(moved.Load()) / 1e6 / time.Since(start).Seconds(), err
}

func (l Limit) open(dir string) (step func([]byte) error, end func(), err error) {
	if l.Loopback {
		return l.connect()
	}
	file, err := os.CreateTemp(dir, "limit-")
	if err != nil {
		return nil, nil, err
	}
	return func(data []byte) error {
		if _, err := file.Write(data); err != nil || !l.Wait {
			return err
		}
		return file.Sync()
	}, func() { file.Close(); os.Remove(file.Name()) }, nil
}

func (l Limit) connect() (step func([]byte) error, end func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, nil, err
	}
	far, err := listener.Accept()
	if err != nil {
		return nil, nil, errors.Join(err, near.Close())
	}
	go func() {
		defer far.Close()
		var err error
		for data := make([]byte, l.Bytes); err == nil; {
			_, err = io.ReadFull(far, data)
			if err == nil && l.Wait {
				_, err = far.Write(data[:1])
			}
		}
	}()
	return func(data []byte) error {
		_, err := near.Write(data)
		if err == nil && l.Wait {
			_, err = near.Read(data[:1])
		}
		return err
	}, func() { near.Close() }, nil
}
