package login

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/node/health"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/tools/console/access"
)

// scrapeLoginTimeout leaves a scrape time to read the rest within Prometheus's usual 10 s.
const scrapeLoginTimeout = 3 * time.Second

// GuardsNames reports whether some who can reach the node may not learn the names of its topics and groups.
func (g *Gate) GuardsNames() bool {
	open := slices.ContainsFunc(g.Relay.Listeners, func(l access.Listener) bool { return !l.Identifies() })
	return g.Policy != nil || !open
}

// Scrape returns a reading with only those pairs of a group and a topic that the request's sender may describe.
// Its error is ErrPassword, ErrAttempts or an access.Refusal, and comes only of a request that brings a login.
func (g *Gate) Scrape(r *http.Request, read func() *health.Reading) (*health.Reading, error) {
	if !g.GuardsNames() {
		return read(), nil
	}
	client, known, err := g.identify(r)
	if err != nil {
		return nil, err
	}
	reading := read()
	if reading.Survey == nil {
		return reading, nil
	}
	acls := g.Relay.Image().ACLs()
	describes := func(resource acl.Resource) bool {
		return known && (g.Policy == nil || g.Policy.Allowed(acls, client, resource).Has(acl.Describe))
	}
	shown := *reading.Survey // scrapes share the original
	shown.Lags = slices.DeleteFunc(slices.Clone(shown.Lags), func(p machine.TopicLag) bool {
		return !describes(acl.Group(p.Group)) || !describes(acl.Topic(p.Topic))
	})
	shown.Omitted += len(reading.Lags) - len(shown.Lags)
	reading.Survey = &shown
	return reading, nil
}

// identify leaves a scraper unknown if its login cannot be checked just now.
// The other series matter most when the node is in such trouble.
func (g *Gate) identify(r *http.Request) (client acl.Client, known bool, err error) {
	user, password, logsIn := r.BasicAuth()
	visitor, listener, refusal := g.Greet(r)
	switch {
	case refusal != nil && logsIn:
		return client, false, refusal
	case refusal != nil || listener.SASL != nil && !logsIn:
		return client, false, nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), scrapeLoginTimeout)
	defer cancel()
	client = acl.Client{Principal: auth.Anonymous, Addr: visitor.Addr.Addr()}
	err = g.CheckQuorum(ctx) // or the ACLs could be out of date
	if err == nil && listener.SASL != nil {
		visitor.User, client.Principal = user, auth.User(user)
		err = g.LogIn(ctx, visitor, listener, password)
	}
	if errors.Is(err, ErrPassword) || errors.Is(err, ErrAttempts) {
		return client, false, err
	}
	return client, err == nil, nil
}

// Refuse answers a scrape with the error that Scrape returned.
func Refuse(w http.ResponseWriter, err error) {
	status := http.StatusForbidden
	switch {
	case errors.Is(err, ErrPassword):
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Basic realm="partita", charset="UTF-8"`)
	case errors.Is(err, ErrAttempts):
		status = http.StatusTooManyRequests
	}
	http.Error(w, err.Error()+"\nThe series that name no group or topic need no login.", status)
}
