// Package login tells who a visitor of the HTTP port is. The console's pages and the
// metrics share one Gate, and so one limit on the guessing of passwords.
package login

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/tools/console/access"
	"github.com/partita-log/partita/internal/tools/console/relay"
	"github.com/partita-log/partita/internal/tools/console/source"
)

const (
	// MaxLoginBytes keeps a name and a password within what a listener takes before a login.
	MaxLoginBytes = 14 << 10
	quorumTimeout = 3 * time.Second
)

// Why a login fails.
var (
	ErrNoQuorum = errors.New("this node cannot reach a majority of the voters")
	ErrAttempts = errors.New("too many logins have failed; try again in a minute")
	ErrPassword = errors.New("the user or the password is wrong")
)

// Gate is safe for concurrent use.
type Gate struct {
	Relay            *relay.Relay
	Policy           *acl.Policy // nil if ACLs are off
	AllowUnencrypted bool
	// ReadIndex returns once the node's metadata is up to date, which takes a quorum.
	ReadIndex func(context.Context) error

	attempts access.Attempts
}

// Greet returns a visitor without a login, and the listener as whose client it counts. Its error is an access.Refusal.
// It goes by the connection alone. Anyone can write a header that names another address.
func (g *Gate) Greet(r *http.Request) (relay.Visitor, access.Listener, error) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // an invalid address is not loopback
	to, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	bare := func(a netip.AddrPort) netip.Addr { return a.Addr().Unmap().WithZone("") }
	listener, err := access.Choose(g.Relay.Listeners, bare(from), bare(to.AddrPort()), g.AllowUnencrypted)
	return relay.Visitor{Addr: netip.AddrPortFrom(bare(from), from.Port()), Listener: listener.Name}, listener, err
}

// CheckQuorum tells a node that is cut off from one that is slow. Its error is ErrNoQuorum.
func (g *Gate) CheckQuorum(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	if g.ReadIndex(ctx) != nil {
		return ErrNoQuorum
	}
	return nil
}

// LogIn checks the password of the visitor's user, as a listener with SASL would. Call CheckQuorum first,
// because a login that does not succeed counts as a guess.
func (g *Gate) LogIn(ctx context.Context, v relay.Visitor, listener access.Listener, password string) error {
	if !g.attempts.Begin(v.Addr.Addr(), time.Now()) {
		return ErrAttempts
	}
	if v.User == "" || password == "" || len(v.User)+len(password) > MaxLoginBytes {
		return ErrPassword
	}
	err := source.LogIn(ctx, g.Relay, v, listener.SASL.Mechanisms, password)
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		return ErrPassword
	}
	if err == nil {
		g.attempts.Forgive(v.Addr.Addr())
	}
	return err
}
