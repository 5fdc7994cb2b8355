package network

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
)

// The client goes on sending, and reads late. A plain close would answer that with a reset.
func TestHangUpAnswersAllThatWasServed(t *testing.T) {
	listener := testutil.Get(net.Listen("tcp", "127.0.0.1:0"))
	f, hungUp := newFixture(t, listener), make(chan struct{})
	first := f.hold(1)
	f.on(2, func(ctx context.Context, _ *Frame) (Reply, error) {
		HangUp(ctx)
		close(hungUp)
		return numbered(2), ctx.Err()
	})
	client := testutil.Get(net.Dial("tcp", listener.Addr().String()))
	defer client.Close()
	testutil.Get(client.Write(slices.Concat(bulk(1), bulk(2), bulk(3))))
	<-hungUp
	close(first.gate)
	for range 8 { // more than the sockets' buffers take, so the server has to drain it
		testutil.Get(client.Write(sized(bulkKey, 4, testMaxBytes)))
	}
	replies, err := io.ReadAll(client)
	if want := binary.BigEndian.AppendUint64(nil, 1<<32|2); err != nil || !slices.Equal(replies, want) {
		t.Errorf("got %x and %v, want %x", replies, err, want)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.served, []int{1, 2}) || f.log.Len() > 0 {
		t.Errorf("served %v and logged %q, want 1 and 2 and nothing", f.served, &f.log)
	}
}

func TestHangUpLetsAParkedRequestFinish(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.on(1, func(ctx context.Context, _ *Frame) (Reply, error) {
			time.Sleep(2 * hangUpDelay)
			HangUp(ctx)
			time.Sleep(2 * hangUpDelay)
			return numbered(1), ctx.Err()
		})
		c := f.dial()
		testutil.Get(c.Write(plain(1)))
		<-c.gone
		synctest.Wait()
		if len(c.replies) != 1 {
			t.Errorf("got %d replies, want 1", len(c.replies))
		}
	})
}
