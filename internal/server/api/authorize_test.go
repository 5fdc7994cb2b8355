package api

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/server/network"
)

func TestAllowingAProduceAllocatesNothing(t *testing.T) {
	c, image := &caller{Principal: auth.Anonymous}, metadata.Empty()
	req := &kmsg.ProduceRequest{
		TransactionID: new("id"),
		Topics:        []kmsg.ProduceRequestTopic{{Partitions: make([]kmsg.ProduceRequestTopicPartition, 1)}},
	}
	for _, policy := range []*acl.Policy{nil, {AllowUncovered: true}} {
		s := &Server{Options: Options{Policy: policy, Image: func() *metadata.Image { return image }}}
		allocations := testing.AllocsPerRun(10, func() {
			if s.authorizeTransaction(c, "id") != nil || s.authorizeWrite(c, req, "t", nil) != nil ||
				policy == nil && s.authorizeBatches(c, req) != nil {
				t.Error("it was refused")
			}
		})
		if allocations > 0 {
			t.Errorf("with the policy %v: got %v allocations", policy, allocations)
		}
	}
}

func TestACLsSeeAClientsAddress(t *testing.T) {
	for _, address := range []string{"10.1.2.3", "2001:db8::1", "fe80::1%eth0"} {
		want := netip.MustParseAddr(address)
		connected, err := new(Server).Connect(network.Peer{
			Addr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(want, 1234)),
		})
		if err != nil {
			t.Fatal(err)
		}
		if got := connected.(*session).caller.client().Addr; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestDenialsAreLoggedWithinBounds(t *testing.T) {
	var log denialLog
	now := time.Now()
	lines := func(users, topics int) (lines int) {
		for user := range users {
			for topic := range topics {
				if _, due := log.admit(denial{
					principal: auth.User(fmt.Sprint(user)), resource: acl.Topic(fmt.Sprint(topic)),
				}, now); due {
					lines++
				}
			}
		}
		return lines
	}
	if got := [...]int{lines(1, 1), lines(1, 1), lines(1, 100), lines(100, 1)}; got != [...]int{
		1, 0, denialsPerPrincipal - 1, denialsPerPeriod - denialsPerPrincipal,
	} {
		t.Errorf("got %v lines", got)
	}
	if unlogged, due := log.admit(denial{}, now.Add(denialPeriod)); !due || unlogged != 59 {
		t.Errorf("in the next period: got %d and %t", unlogged, due)
	}
}
