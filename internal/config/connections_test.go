package config

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

func TestConnectionsByAddress(t *testing.T) {
	got := brokerWith(t, "max.connections.per.ip.overrides=192.0.2.1:5, [2001:db8::1]:0,::1:7").MaxConnectionsByAddress
	testutil.DeepEqual(t, got, map[netip.Addr]int{
		netip.MustParseAddr("192.0.2.1"): 5, netip.MustParseAddr("2001:db8::1"): 0, netip.IPv6Loopback(): 7,
	})
	for _, bad := range []string{"192.0.2.1", "192.0.2.1:-1", "host:5", ":"} {
		if addressCounts.allows(bad) {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func FuzzAddressCounts(f *testing.F) {
	f.Add("192.0.2.1:5, [2001:db8::1]:0,::ffff:192.0.2.1:7,fe80::1%eth0:1")
	f.Fuzz(func(t *testing.T, text string) {
		counts, _ := parseAddressCounts(text)
		for address, count := range counts {
			if again, ok := parseAddressCounts(fmt.Sprint(address, ":", count)); !ok || count < 0 ||
				again[address] != count {
				t.Errorf("%v with %d reads back as %v", address, count, again)
			}
		}
	})
}
