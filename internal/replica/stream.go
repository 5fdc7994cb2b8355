package replica

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/store"
)

// Stream is an ordered, two-way connection from a follower to a leader. One
// goroutine sends and one receives. Close ends the calls of both.
type Stream interface {
	Send(parts ...[]byte) error // as one frame
	// Receive's frame lasts until its next call.
	Receive() ([]byte, error)
	Close() error
}

const (
	// Each end sends something every pingInterval, and gives a stream up after silenceLimit without a frame.
	pingInterval = time.Second
	silenceLimit = 5 * time.Second
	// frameBytes is the size at which a frame is sent without waiting for more.
	frameBytes = 1 << 20

	// A stream keeps up to two cores busy at each end. Beyond one to each leader, a node opens at most maxStreams.
	maxStreamsPerLeader = 8
	maxStreams          = 32
)

// streamID names one of a follower's streams. Each has goroutines and locks of its own, and a leader need not know
// that they belong together.
type streamID struct {
	leader kafka.NodeID
	number int
}

func streamsPerLeader(cores, nodes int) int {
	return max(1, min(cores/2, maxStreamsPerLeader, maxStreams/max(1, nodes-1)))
}

// streamOf spreads replicas over some streams. It hashes, because a leader's partitions are often every nth.
func streamOf(id store.ReplicaID, streams int) int {
	const golden = 0x9e3779b1
	hash := (binary.BigEndian.Uint32(id.Topic[:]) + uint32(id.Partition)) * golden
	return int(uint64(hash) * uint64(streams) >> 32)
}

// duplex runs both directions of a stream, and returns the first failure once both have stopped.
func duplex(
	ctx, running context.Context, stream Stream, send func(context.Context) error, received func(frame []byte) error,
) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer context.AfterFunc(running, func() { stop(running.Err()) })()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	var sending sync.WaitGroup
	sending.Go(func() { stop(send(ctx)) })
	stop(receive(stream, received))
	_ = stream.Close()
	sending.Wait()
	return context.Cause(ctx)
}

// receive hands each frame of a stream to visit, until either fails or the other end falls silent.
func receive(stream Stream, visit func(frame []byte) error) error {
	silence := time.AfterFunc(silenceLimit, func() { _ = stream.Close() })
	for {
		silence.Reset(silenceLimit)
		frame, err := stream.Receive()
		if !silence.Stop() {
			return fmt.Errorf("nothing came for %v", silenceLimit)
		}
		if err == nil {
			err = visit(frame)
		}
		if err != nil {
			return err
		}
	}
}
