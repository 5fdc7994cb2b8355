package wire

import (
	"testing"
	"time"
)

func TestConnectionLimit(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		first := f.dial()
		for range testConns - 1 {
			f.dial()
		}
		for range 3 {
			f.dial().wantClosedAfter(0)
		}
		f.wantLog("raise max.connections", 1)
		time.Sleep(warningInterval)
		f.dial().wantClosedAfter(0)
		f.wantLog("raise max.connections", 2)

		_ = first.Close()
		f.wantConnections(testConns - 1)
		c := f.dial()
		c.send(plain(1))
		c.want(1)
	})
}

func TestCloseSendsWhatIsOwedAndStartsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		idle, parked, waiting, halfSent := f.dial(), f.dial(), f.dial(), f.dial()
		f.park(1, keepBudget)
		held := f.hold(3)
		parked.send(plain(1), plain(2))
		waiting.send(bulk(3), plain(4))
		halfSent.send(bulk(5)[:prefixBytes])
		time.AfterFunc(time.Second, func() { close(held.gate) })

		start := time.Now()
		if f.server.Close(); time.Since(start) != time.Second {
			t.Errorf("Close took %v, want the second that a reply needed", time.Since(start))
		}
		parked.want(1)
		waiting.want(3)
		for _, c := range []*client{idle, parked, waiting, halfSent} {
			c.wantClosedAfter(0)
		}
		f.wantServed(1, 3)
		f.wantLog("WARN", 0)
	})
}

func TestCloseAbandonsRepliesInTheEnd(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.hold(1)
		f.dial().send(bulk(1))
		f.dialDeaf().send(plain(2))
		start := time.Now()
		if f.server.Close(); time.Since(start) != drainTimeout {
			t.Errorf("Close took %v, want %v", time.Since(start), drainTimeout)
		}
		f.wantConnections(0)
	})
}
