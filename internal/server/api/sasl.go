package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/sasl"
	"github.com/partita-log/partita/internal/server/network"
)

// maxLoginBytes bounds every frame before a login.
// Those so small take nothing from the memory that other clients share.
const maxLoginBytes = config.MaxLoginBytes

// login is where a connection stands with SASL.
type login struct {
	settings *config.SASL // nil if the listener asks for no login
	done     bool         // it has succeeded at least once
	expires  time.Time    // zero is never
	// provisional is the first image that a login was checked against without the quorum's word.
	// Unless it is nil, nothing may be served.
	provisional *metadata.Image

	// These describe a login that is under way.
	exchange  sasl.Exchange
	mechanism string
	bare      bool // after version 0 of the handshake, messages come without Kafka's header
}

func (l *login) pending() bool { return l.settings != nil && !l.done }

// check refuses a request that needs a login, unless there is one.
func (l *login) check(key kmsg.Key) error {
	switch {
	case l.pending():
		return fmt.Errorf("a %s request came before a login; set the client's security.protocol and sasl.mechanism "+
			"to match this listener", key.Name())
	case !l.expires.IsZero() && time.Now().After(l.expires):
		return errors.New("its login has expired, and the client has not renewed it; see connections.max.reauth.ms")
	default:
		return nil
	}
}

// beforeLogin opens an API to clients that have not logged in.
func (r route) beforeLogin() route {
	r.open = true
	return r
}

func (s *Server) saslHandshake(ctx context.Context, c *caller, r *request) (network.Reply, error) {
	req, resp := kmsg.NewPtrSASLHandshakeRequest(), kmsg.NewPtrSASLHandshakeResponse()
	if err := r.decode(req); err != nil {
		return nil, err
	}
	l, reply := &c.login, &message{header: r.header, body: resp}
	switch {
	case l.settings == nil, l.done && req.Version == 0:
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return reply, nil
	case l.exchange != nil:
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return reply, errors.New("a SASL handshake came in the middle of a login")
	}
	resp.SupportedMechanisms = l.settings.Mechanisms
	if !slices.Contains(l.settings.Mechanisms, req.Mechanism) {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		s.delayRefusal(ctx, time.Now())
		return reply, fmt.Errorf("the client asks for %s, but this listener offers only %v; change its sasl.mechanism",
			config.DescribeMechanism(req.Mechanism), l.settings.Mechanisms)
	}
	l.exchange = s.logins.Begin(req.Mechanism, l.settings.PlainUsers)
	l.mechanism = req.Mechanism
	l.bare = req.Version == 0
	return reply, nil
}

func (s *Server) saslAuthenticate(ctx context.Context, c *caller, r *request) (network.Reply, error) {
	req, resp := kmsg.NewPtrSASLAuthenticateRequest(), kmsg.NewPtrSASLAuthenticateResponse()
	if err := r.decode(req); err != nil {
		return nil, err
	}
	l, reply := &c.login, &message{header: r.header, body: resp}
	if l.exchange == nil {
		if err := l.check(r.key); err != nil {
			return nil, err
		}
		resp.ErrorCode = kerr.IllegalSaslState.Code
		resp.ErrorMessage = new("no login is under way; begin one with SaslHandshake, on a listener that uses SASL")
		return reply, nil
	}
	answer, err := s.stepLogin(ctx, c, req.SASLAuthBytes)
	switch {
	case errors.Is(err, sasl.ErrRefused):
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(l.refusalText())
		return reply, err
	case err != nil:
		return nil, err // clients retry after a hang-up, and give up after a refusal
	}
	resp.SASLAuthBytes, resp.ErrorMessage = answer, new("")
	if l.exchange == nil {
		resp.SessionLifetimeMillis = l.settings.Lifetimes[l.mechanism].Milliseconds()
	}
	return reply, nil
}

// refusalText is Kafka's, which clients show and people search for. It is the same whatever was wrong.
func (l *login) refusalText() string {
	if l.mechanism == sasl.Plain {
		return "Authentication failed: Invalid username or password"
	}
	return "Authentication failed during authentication due to invalid credentials with SASL mechanism " + l.mechanism
}

// stepLogin answers one message of a login, and completes the login after the last.
func (s *Server) stepLogin(ctx context.Context, c *caller, token []byte) ([]byte, error) {
	image := s.imageForLogin(ctx, c)
	l, began := &c.login, time.Now()
	answer, user, err := l.exchange.Step(ctx, image.Users(), token)
	if user != "" && l.done && auth.User(user) != c.Principal {
		err = fmt.Errorf("%w: the connection belongs to %q, and cannot pass to %q",
			sasl.ErrRefused, c.Principal.Name(), user)
	}
	if err != nil {
		s.delayRefusal(ctx, began)
		return nil, cmp.Or(s.confirmRefusal(ctx, c), err)
	}
	if user != "" {
		c.Principal = auth.User(user)
		l.done = true
		l.expires = time.Time{}
		l.exchange = nil
		l.bare = false
		if lifetime := l.settings.Lifetimes[l.mechanism]; lifetime > 0 {
			l.expires = time.Now().Add(lifetime)
		}
	}
	return answer, nil
}

// imageForLogin asks the quorum first, so that a password that was changed through one node holds on
// all of them at once. If the quorum does not answer soon, the login goes on, and is provisional.
// Hanging up in the middle of a login would look to kafkajs like a wrong password, which stops its consumers for good.
func (s *Server) imageForLogin(ctx context.Context, c *caller) *metadata.Image {
	ctx, cancel := context.WithTimeout(ctx, s.Settings().ElectionTimeout)
	defer cancel()
	err := s.Controller.ReadIndex(ctx)
	image := s.Image()
	if err != nil && c.login.provisional == nil {
		c.login.provisional = image
	}
	return image
}

var errStaleLogin = fmt.Errorf("%w: its login was checked against metadata that was out of date",
	network.ErrUnavailable)

// confirmLogin makes a provisional login final, if the user's credentials are still those that it was checked against.
func (s *Server) confirmLogin(ctx context.Context, c *caller, patience time.Duration) error {
	if c.login.provisional == nil {
		return nil
	}
	if err := s.confirmImage(ctx, patience); err != nil {
		return err
	}
	name := c.Principal.Name()
	if !slices.Equal(c.login.provisional.Users().Credentials(name), s.Image().Users().Credentials(name)) {
		return errStaleLogin
	}
	c.login.provisional = nil
	return nil
}

// confirmRefusal returns an error to hang up with, if a login may have failed only because the image was out of date.
func (s *Server) confirmRefusal(ctx context.Context, c *caller) error {
	if c.login.provisional == nil {
		return nil
	}
	if err := s.confirmImage(ctx, 0); err != nil {
		return err
	}
	if s.Image() != c.login.provisional {
		return errStaleLogin
	}
	return nil
}

// delayRefusal counts from the start of the check, so that it hides how long that took.
func (s *Server) delayRefusal(ctx context.Context, began time.Time) {
	clock.Sleep(ctx, time.Until(began.Add(s.Settings().Security.FailedLoginDelay)))
}

// bareToken is the server's message in a login without Kafka's headers. There, hanging up is the only refusal.
type bareToken struct {
	immediate
	bytes []byte
}

func (t *bareToken) Write(w *network.Writer) error { return w.Bytes(kbin.AppendBytes(nil, t.bytes)) }
