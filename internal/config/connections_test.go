package config

import (
	"net/netip"
	"testing"
)

func TestConnectionsByAddress(t *testing.T) {
	got := brokerWith(t, "max.connections.per.ip.overrides=192.0.2.1:5, [2001:db8::1]:0,::1:7").MaxConnectionsByAddress
	wantEqual(t, got, map[netip.Addr]int{netip.MustParseAddr("192.0.2.1"): 5, netip.MustParseAddr("2001:db8::1"): 0, netip.IPv6Loopback(): 7})
	for _, bad := range []string{"192.0.2.1", "192.0.2.1:-1", "host:5", ":"} {
		if addressCounts.allows(bad) {
			t.Errorf("%q was accepted", bad)
		}
	}
}
