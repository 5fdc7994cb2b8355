package pages_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/tools/console/access"
)

const (
	shopOrders  = `partita_group_lag_records{group="shop",topic="orders"}`
	shopWages   = `partita_group_lag_records{group="shop",topic="wages"}`
	staffOrders = `partita_group_lag_records{group="staff",topic="orders"}`
)

var noNames = []string{"partita_serving 1", "partita_group_lag_max_records", "!shop", "!staff", "!orders", "!wages"}

// withGroups has three pairs of a group and a topic.
func withGroups(t *testing.T, nodes int, settings ...string) browser {
	s := start(t, nodes, settings...)
	s.create("orders", 1)
	s.create("wages", 1)
	s.commit("shop", "orders", 0)
	s.commit("shop", "wages", 0)
	s.commit("staff", "orders", 0)
	return s.browser()
}

func (b browser) scrape(user, password string) reply {
	request := b.request(http.MethodGet, "/metrics", nil)
	request.SetBasicAuth(user, password)
	return b.do(request)
}

func TestNamedSeriesNeedALoginThatMayDescribeThem(t *testing.T) {
	b := withGroups(t, 1, slices.Concat(withLogins, []string{"console.enable=false"})...)
	b.get("/metrics").want(http.StatusOK, noNames...).want(http.StatusOK, "partita_group_series_omitted 3")
	b.scrape("admin", adminPassword).want(http.StatusOK, shopOrders, shopWages, staffOrders,
		"partita_group_series_omitted 0")

	b.setAlicesPassword("first")
	b.scrape("alice", "first").want(http.StatusOK, noNames...)
	b.grant(kadm.NewACLs().Allow("User:alice").Groups("shop").Topics("orders").Operations(kadm.OpDescribe))
	b.scrape("alice", "first").want(http.StatusOK, shopOrders, "!wages", "!staff", "partita_group_series_omitted 2")
	b.grant(kadm.NewACLs().Allow("User:alice").AllowHosts(elsewhere.IP.String()).
		Topics("wages").Operations(kadm.OpDescribe))
	b.scrape("alice", "first").want(http.StatusOK, shopOrders, "!wages")

	b.setAlicesPassword("second")
	if r := b.scrape("alice", "first").want(http.StatusUnauthorized, "!shop"); r.header.Get("WWW-Authenticate") == "" {
		t.Error("a refused scrape is not told how to log in")
	}
	b.scrape("", "").want(http.StatusUnauthorized)
	for range 2 * access.MaxAttempts { // the right password is no guess
		b.scrape("alice", "second").want(http.StatusOK, shopOrders)
	}

	b.from.Store(elsewhere)
	b.http.CloseIdleConnections()
	b.scrape("admin", adminPassword).want(http.StatusForbidden, "!shop")
	b.get("/metrics").want(http.StatusOK, noNames...)
}

func TestScrapesAndTheConsoleShareTheLimitOnGuesses(t *testing.T) {
	b := withGroups(t, 1, withLogins...)
	for range 2 { // a new minute may begin in between, but not twice
		for range access.MaxAttempts {
			b.scrape("admin", "wrong")
		}
		if b.logIn("admin", adminPassword, "/").status == http.StatusTooManyRequests &&
			b.scrape("admin", adminPassword).status == http.StatusTooManyRequests {
			b.get("/metrics").want(http.StatusOK, noNames...)
			return
		}
	}
	t.Error("wrong passwords in scrapes are not counted")
}

func TestLoginsWithoutACLsGuardNamesToo(t *testing.T) {
	b := withGroups(t, 1, slices.Concat(withLogins, []string{"acl.enable=false"})...)
	b.get("/metrics").want(http.StatusOK, noNames...)
	b.setAlicesPassword("first")
	b.scrape("alice", "first").want(http.StatusOK, shopOrders, shopWages, staffOrders)
}

func TestWithoutLoginsAScrapeSeesWhatAnyClientWould(t *testing.T) {
	b := withGroups(t, 1, "acl.enable=true", "allow.everyone.if.no.acl.found=true")
	b.grant(kadm.NewACLs().Allow("User:alice").Topics("wages").Operations(kadm.OpAll))
	b.get("/metrics").want(http.StatusOK, shopOrders, staffOrders, "!wages")
}

// The alert for a lost quorum rests on such a scrape.
func TestAScrapeWhoseLoginCannotBeCheckedGetsTheOpenSeries(t *testing.T) {
	b := start(t, 3, withLogins...).browser()
	b.await("/metrics", func(r reply) bool { return r.has("partita_cluster_voters 3") })
	for _, n := range b.nodes[1:] {
		testutil.Get(0, n.Kill())
	}
	b.scrape("admin", "unchecked").want(http.StatusOK, "partita_quorum_has_lease")
}
