package network

import (
	"errors"
	"testing"
	"time"
)

func TestBulkRequestsOverlapAndOthersWaitForThem(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		second := f.hold(2)
		third := f.hold(3)
		f.answer(5, nil, nil)
		c.send(bulk(1), bulk(2), bulk(3), bulk(4), bulk(5), plain(6), bulk(7))
		f.wantServed(1, 2, 3, 4, 5)
		c.want(1)
		close(third.gate)
		c.want()
		close(second.gate)
		c.want(2, 3, 4, 6, 7)
		f.wantServed(1, 2, 3, 4, 5, 6, 7)
	})
}

func TestNoReplyIsHeldBackByALaterRequest(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c, release := f.dial(), f.park(2, keepBudget)
		c.send(bulk(1), plain(2))
		c.want(1)
		release()
		c.want(2)

		third, _ := f.hold(3), f.hold(4)
		c.send(bulk(3), bulk(4))
		close(third.gate)
		c.want(3)

		for _, sent := range []int{1, prefixBytes, prefixBytes + 1} {
			c := f.dial()
			c.send(bulk(5), bulk(6)[:sent])
			c.want(5)
			c.send(bulk(6)[sent:])
			c.want(6)
		}
	})
}

func TestRequestsRunOnlySoFarAhead(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c, first := f.dial(), f.hold(0)
		var frames [][]byte
		var numbers []int
		for n := range 2 * maxWaitingReplies {
			frames, numbers = append(frames, bulk(n)), append(numbers, n)
		}
		c.send(frames...)
		f.wantServed(numbers[:maxWaitingReplies+2]...) // one being written, and one being queued
		close(first.gate)
		c.want(numbers...)
	})
}

func TestLargeRepliesDoNotPileUp(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		first := f.hold(1)
		second := f.hold(2)
		third := f.hold(3)
		first.size, second.size = maxWaitingBytes, 1
		c.send(bulk(1), bulk(2), bulk(3), bulk(4))
		f.wantServed(1, 2)
		close(first.gate)
		close(second.gate)
		f.wantServed(1, 2, 3, 4)
		close(third.gate)
		c.want(1, 2, 3, 4)
	})
}

func TestNoReplyFollowsOneThatFailed(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c, first := f.dial(), f.hold(1)
		first.write = func(*Writer) error { return errors.New("cannot encode") }
		proceed := make(chan struct{})
		f.park(2, func(*Frame) { <-proceed })
		c.send(bulk(1), bulk(2))
		close(first.gate)
		c.want()
		close(proceed)
		c.wantClosedAfter(0)
		c.want()
		f.wantLog("cannot encode", 1)
	})
}

func TestBadFrameClosesItsConnectionAfterTheRepliesOwed(t *testing.T) {
	for cause, frame := range map[string][]byte{
		"a frame of 0 bytes":   {0, 0, 0, 0},
		"a frame of 7 bytes":   {0, 0, 0, 7},
		"a frame of -1 bytes":  {255, 255, 255, 255},
		"neither HTTP":         []byte("GET / HTTP/1.1\r\n"),
		"nor TLS":              {0x16, 3, 1, 2, 0},
		"no such key":          sized(unknownKey, 2, minFrameBytes),
		"send less at a time":  sized(bulkKey, 2, testMaxBytes+1)[:prefixBytes],
		"the handler objected": bulk(9),
	} {
		t.Run(cause, func(t *testing.T) {
			inBubble(t, func(_ *testing.T, f *fixture) {
				c := f.dial()
				other := f.dial()
				first := f.hold(1)
				f.answer(9, nil, errors.New("the handler objected"))
				c.send(bulk(1), frame)
				close(first.gate)
				c.wantClosedAfter(0)
				c.want(1)
				f.wantLog(cause, 1)
				other.send(plain(3))
				other.want(3)
			})
		})
	}
}

func TestIdleConnectionIsClosedQuietly(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		time.Sleep(testIdle - time.Nanosecond)
		c.send(plain(1))
		c.want(1)
		c.wantClosedAfter(testIdle)
		f.wantLog("WARN", 0)
	})
}

func TestHalfSentFrameTimesOut(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		stalled := f.dial()
		stalled.send(sized(bulkKey, 1, testBulkBytes)[:100])
		stalled.wantClosedAfter(frameTimeout)
		f.wantLog("only 96 of a request's 102400 bytes came within 30s", 1)
	})
}

func TestSpentBulkBudgetHoldsUpOnlyLargeBulkFrames(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		holder := f.dial()
		large := f.dial()
		other := f.dial()
		release := f.park(1, keepBudget)
		holder.send(sized(bulkKey, 1, testBulkBytes))
		large.send(sized(bulkKey, 2, testBulkBytes/2))
		other.send(sized(bulkKey, 3, FreeBytes), sized(plainKey, 4, 2*testBulkBytes))
		f.wantServed(1, 3, 4)
		release()
		large.want(2)
	})
}

func TestWaitingHoldsNoBudget(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		f.hold(1)
		c.send(sized(bulkKey, 1, testBulkBytes), sized(bulkKey, 2, testBulkBytes))
		f.wantServed(1, 2)

		f.park(3, (*Frame).Decoded)
		f.dial().send(sized(plainKey, 3, testMaxBytes))
		f.wantServed(1, 2, 3)
		if f.server.control.used.Load() != 0 {
			f.t.Fatal("a parked request holds some of the budget")
		}
	})
}

func TestHangUpEndsAParkedRequest(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		early, late := f.dial(), f.dial()
		f.park(1, keepBudget)
		early.send(plain(1))
		late.send(plain(1), plain(2))
		_ = early.Close()
		time.Sleep(hangUpDelay)
		f.wantConnections(1)
		time.Sleep(time.Minute)
		_ = late.Close()
		f.wantConnections(0)
		f.wantServed(1, 1)
		f.wantLog("WARN", 0)
	})
}

func TestWatchingForAHangUpLosesNothing(t *testing.T) {
	for _, size := range []int{minFrameBytes, 3 * readBufferBytes} {
		inBubble(t, func(_ *testing.T, f *fixture) {
			c, release := f.dial(), f.park(1, keepBudget)
			c.send(plain(1))
			time.Sleep(2 * hangUpDelay)
			c.send(sized(plainKey, 2, size))
			c.want()
			release()
			c.want(1, 2)
			c.send(plain(3))
			c.want(3)
		})
	}
}

func TestClientThatNeverReadsIsDroppedAndHoldsUpNobody(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		first := f.hold(1)
		f.dialDeaf().send(bulk(1), plain(2))
		close(first.gate)
		f.dialDeaf().send(sized(bulkKey, 3, testBulkBytes), sized(bulkKey, 4, testBulkBytes))
		other := f.dial()
		other.send(sized(bulkKey, 5, testBulkBytes))
		other.want(5)
		_ = other.Close()
		time.Sleep(testIdle - time.Nanosecond)
		f.wantConnections(2)
		time.Sleep(time.Nanosecond)
		f.wantConnections(0)
		f.wantServed(1, 3, 5)
	})
}
