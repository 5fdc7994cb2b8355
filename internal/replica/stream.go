package replica

import (
	"context"
	"fmt"
	"sync"
	"time"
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
)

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
	for {
		silence := time.AfterFunc(silenceLimit, func() { _ = stream.Close() })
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
