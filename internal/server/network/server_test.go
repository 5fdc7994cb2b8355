package network

import (
	"container/list"
	"net"
	"net/netip"
	"testing"
	"time"
)

func TestConnectionLimit(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		first := f.dial()
		for range testConns - 1 {
			f.dial()
		}
		var waiting []*client
		for range testWaiting {
			waiting = append(waiting, f.dial())
		}
		for range 3 {
			f.dial().wantClosedAfter(0)
		}
		f.wantLog("raise max.connections", 1)
		waiting[0].wantClosedAfter(slotTimeout)
		waiting[1].wantClosedAfter(0)
		f.wantLog("raise max.connections", 2)

		c := f.dial()
		c.send(plain(1))
		time.Sleep(slotTimeout / 2)
		c.want()
		_ = first.Close()
		time.Sleep(2 * acceptPause)
		c.want(1)
		f.wantConnections(testConns)

		last := f.dial()
		f.server.Close()
		last.wantClosedAfter(0)
	})
}

type remote struct {
	net.Conn
	from netip.Addr
}

func (r *remote) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(netip.AddrPortFrom(r.from, 1)) }

var usual, favoured, banned = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr(
	"2001:db8::1")

// flood connects until it is refused. A connection that it displaces leaves at once.
func flood(c *connectionQuotas, from netip.Addr, limits Limits, open map[net.Conn]func()) (admitted int) {
	for ; ; admitted++ {
		socket := &remote{from: from}
		leave, displaced, err := c.enter(socket, limits)
		if err != nil {
			return admitted
		}
		open[socket] = leave
		if displaced != nil {
			open[displaced]()
			delete(open, displaced)
		}
	}
}

func TestConnectionLimitPerAddress(t *testing.T) {
	limits := Limits{MaxConnections: 100, MaxPerAddress: 2, MaxByAddress: map[netip.Addr]int{favoured: 3, banned: 0}}
	c, open := connectionQuotas{byAddress: map[netip.Addr]*list.List{}}, map[net.Conn]func(){}
	for from, want := range map[netip.Addr]int{usual: 2, favoured: 3, banned: 0} {
		if got := flood(&c, from, limits, open); got != want {
			t.Errorf("%v got %d connections, want %d", from, got, want)
		}
	}
	for _, leave := range open {
		leave()
	}
	if c.total != 0 || len(c.byAddress) != 0 {
		t.Errorf("%d connections and %d addresses are left", c.total, len(c.byAddress))
	}
}

func TestOneAddressCannotKeepOthersOut(t *testing.T) {
	limits := Limits{MaxConnections: 100, MaxPerAddress: 100}
	c, open := connectionQuotas{byAddress: map[netip.Addr]*list.List{}}, map[net.Conn]func(){}
	got := [3]int{flood(&c, usual, limits, open), flood(&c, favoured, limits, open), flood(&c, usual, limits, open)}
	if got != [3]int{100, 50, 0} || c.total != 100 {
		t.Errorf("two addresses in turn got %v connections, and %d are open", got, c.total)
	}
}

func TestCloseSendsWhatIsOwedAndStartsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		idle := f.dial()
		parked := f.dial()
		waiting := f.dial()
		halfSent := f.dial()
		f.park(1, keepBudget)
		held := f.hold(3)
		parked.send(plain(1), plain(2))
		waiting.send(bulk(3), plain(4))
		halfSent.send(bulk(5)[:prefixBytes])
		time.AfterFunc(time.Second, func() { close(held.gate) })

		start := time.Now()
		f.server.Close()
		if time.Since(start) != time.Second {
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
		f.server.Close()
		if time.Since(start) != drainTimeout {
			t.Errorf("Close took %v, want %v", time.Since(start), drainTimeout)
		}
		f.wantConnections(0)
	})
}
