package node_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// restartWith kills a node, and returns another on its disk with other settings.
func (s *simulated) restartWith(t *testing.T, id int, settings ...string) *simulated {
	s.kill()
	next := simulate(t, s.network, id, settings...)
	next.files = s.files
	return next
}

func TestANodeThatLacksItsACLSettingsDoesNotOpenTheCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		enforcing := append([]string{threePeers}, aclSettings...)
		network := peertest.New()
		first, forgetful := simulate(t, network, 0, enforcing...), simulate(t, network, 2, threePeers)
		startAll(t, first, simulate(t, network, 1, enforcing...), forgetful)
		rule := deny(acl.Read, acl.Resource{Type: kmsg.ACLResourceTypeTopic, Name: "secrets"})
		testutil.Equal(t, strings.Contains(first.addACLs(rule), "SECURITY_DISABLED"), true)

		mended := forgetful.restartWith(t, 2, enforcing...)
		startAll(t, mended)
		testutil.Equal(t, first.addACLs(rule), "")

		forgetful = mended.restartWith(t, 2, threePeers)
		forgetful.wantRefusal("the cluster has ACLs", "acl.enable=true")
		startAll(t, forgetful.restartWith(t, 2, threePeers, "acl.enable=false"))
	})
}

func TestANodeThatLacksItsACLSettingsStopsIfACLsCameWhileItWasAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		enforcing := append([]string{threePeers}, aclSettings...)
		network := peertest.New()
		first, forgetful := simulate(t, network, 0, enforcing...), simulate(t, network, 2, threePeers)
		startAll(t, first, simulate(t, network, 1, enforcing...), forgetful)
		for _, other := range []string{"n0", "n1"} {
			network.Cut("n2", other)
			network.Cut(other, "n2")
		}
		time.Sleep(15 * time.Second)
		rule := deny(acl.Read, acl.Resource{Type: kmsg.ACLResourceTypeTopic, Name: "secrets"})
		testutil.Equal(t, first.addACLs(rule), "")

		network.Heal()
		select {
		case <-forgetful.Done():
			testutil.Equal(t, strings.Contains(forgetful.Stop().Error(), "acl.enable=true"), true)
		case <-time.After(patience):
			t.Fatal("it serves again, and enforces nothing")
		}
	})
}
