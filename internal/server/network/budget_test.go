package network

import (
	"context"
	"net/netip"
	"slices"
	"testing"
	"time"
)

// evictedAfter is when a client that does nothing loses its connection, once another waits.
const evictedAfter = paceStep

func reserving(bytes int, reply Reply) serveFunc {
	return func(ctx context.Context, frame *Frame) (Reply, error) {
		if err := frame.Reserve(ctx, bytes); err != nil {
			return nil, err
		}
		return reply, nil
	}
}

func TestHalfSentFrameGivesWayToOneThatWaits(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		stalled, next := f.dial(), f.dial()
		stalled.send(sized(bulkKey, 1, testBulkBytes)[:100])
		next.send(sized(bulkKey, 2, testBulkBytes))
		next.want()
		stalled.wantClosedAfter(evictedAfter)
		next.want(2)
		f.wantLog("held memory that others waited for", 1)
	})
}

func TestFrameThatIsLargerThanItsBudgetIsRefused(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		c.send(sized(bulkKey, 1, testBulkBytes+1)[:100])
		c.wantClosedAfter(0)
		f.wantLog("the node's memory allows", 1)
	})
}

func TestSlowSenderKeepsItsPlaceOnlyAtAPace(t *testing.T) {
	for step, served := range map[int][]int{testBulkBytes / paceSteps: {1, 2}, 100: {2}} {
		inBubble(t, func(_ *testing.T, f *fixture) {
			slow := f.dial()
			next := f.dial()
			frame := sized(bulkKey, 1, testBulkBytes)
			slow.send(frame[:100])
			next.send(sized(bulkKey, 2, testBulkBytes))
			for part := range slices.Chunk(frame[100:], step) {
				time.Sleep(paceStep / 2)
				slow.send(part)
			}
			f.wantServed(served...)
		})
	}
}

func TestClientThatHasDeliveredGoesBeforeThoseThatAnnounce(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		known := f.dial()
		known.send(sized(bulkKey, 1, testBulkBytes))
		for range testConns - 1 {
			f.dial().send(sized(bulkKey, 9, testBulkBytes)[:100])
		}
		known.send(sized(bulkKey, 2, testBulkBytes))
		time.Sleep(evictedAfter)
		known.want(1, 2)
	})
}

func TestUnreadReplyGivesWayToARequestThatWaits(t *testing.T) {
	large := &testReply{write: func(w *Writer) error { return w.Bytes(make([]byte, 2*writeBufferBytes)) }}
	inBubble(t, func(_ *testing.T, f *fixture) {
		f.answer(1, large, nil)
		f.on(2, reserving(testBulkBytes, numbered(2)))
		f.dialDeaf().send(plain(1))
		time.Sleep(time.Minute)
		f.wantConnections(1)

		next := f.dial()
		next.send(plain(2))
		next.want()
		time.Sleep(reclaimInterval)
		next.want(2)
		f.wantConnections(1)
	})
}

func TestReservationLastsUntilTheReplyIsSent(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		first := f.dial()
		second := f.dial()
		late := f.dial()
		held := f.hold(1)
		f.on(1, reserving(testBulkBytes, held))
		f.on(2, reserving(testBulkBytes, numbered(2)))
		f.on(3, reserving(FreeBytes, numbered(3)))
		first.send(bulk(1))
		late.send(plain(2))
		late.wantClosedAfter(frameTimeout)
		f.wantLog("for memory", 1)
		second.send(plain(3), plain(2))
		second.want(3)
		close(held.gate)
		first.want(1)
		second.want(2)
	})
}

func TestParkedRequestYields(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		parked, next := f.dial(), f.dial()
		f.on(1, func(ctx context.Context, frame *Frame) (Reply, error) {
			err := frame.Reserve(ctx, testBulkBytes)
			<-frame.Yield()
			return numbered(1), err
		})
		f.on(2, reserving(testBulkBytes, numbered(2)))
		parked.send(plain(1))
		time.Sleep(time.Minute)
		parked.want()
		next.send(plain(2))
		time.Sleep(reclaimInterval)
		parked.want(1)
		next.want(2)
	})
}

func TestAddressesGetEqualSharesOfALine(t *testing.T) {
	l := fairQueue{lanes: map[netip.Addr]*lane{}}
	join := func(from netip.Addr, count int, bytes int64) {
		for range count {
			l.join(&waiter{from: from, bytes: bytes, granted: make(chan struct{})})
		}
	}
	serve := func(count int) (order []int64) {
		for range count {
			order = append(order, l.first().bytes)
			l.serve(l.first())
		}
		return order
	}
	join(usual, 100, 10)
	serve(50)
	join(favoured, 2, 23)
	if got := serve(7); !slices.Equal(got, []int64{10, 10, 23, 10, 10, 23, 10}) || len(l.lanes) != 1 {
		t.Errorf("claims were served in the order %v, and %d lanes are left", got, len(l.lanes))
	}
}

func TestAClaimAllocatesNothing(t *testing.T) {
	var a account
	a.open(newBudget(testBulkBytes), nil)
	ctx := t.Context()
	allocations := testing.AllocsPerRun(100, func() {
		c, err := a.acquire(ctx, testBulkBytes/2)
		c.resize(1)
		if err != nil {
			t.Fatal(err)
		}
		c.release()
	})
	if used := a.budget.used.Load(); allocations != 0 || used != 0 {
		t.Errorf("it took %v allocations, and left %d bytes in use", allocations, used)
	}
}

func TestMutedClientThatLeavesIsStillServed(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		f.on(1, func(_ context.Context, frame *Frame) (Reply, error) {
			frame.Mute(time.Minute)
			return nil, nil
		})
		c.send(bulk(1), bulk(2))
		_ = c.Close()
		time.Sleep(time.Minute)
		f.wantServed(1, 2)
	})
}

func TestMutedConnectionGetsItsReplyAndThenWaits(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c, gone := f.dial(), f.dial()
		f.on(1, func(_ context.Context, frame *Frame) (Reply, error) {
			frame.Mute(time.Minute)
			return numbered(1), nil
		})
		c.send(bulk(1), bulk(2))
		gone.send(bulk(1))
		_ = gone.Close()
		time.Sleep(time.Minute - time.Nanosecond)
		c.want(1)
		f.wantConnections(1)
		time.Sleep(time.Nanosecond)
		c.want(2)
	})
}
