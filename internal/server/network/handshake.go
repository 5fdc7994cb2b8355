package network

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Listener is one port that clients connect to.
type Listener struct {
	net.Listener
	Name string
	TLS  *tls.Config // nil if it does not encrypt

	vouched string // see Adopt
}

// Peer is the other end of a new connection.
type Peer struct {
	Addr        net.Addr
	Listener    string
	Certificate *x509.Certificate // verified; nil if the client showed none
	// Vouched is the principal of a visitor whom a console has let in, and otherwise empty.
	Vouched string
}

// After a failed handshake, so much of what the client sends is discarded.
const (
	alertLinger      = time.Second
	alertLingerBytes = 64 << 10
)

var errLoginTimeout = errors.New("its TLS handshake and login were not done within connections.max.login.ms")

// greet completes the TLS handshake, if there is one, and opens the session.
// It starts the time that a client has to log in.
func (c *conn) greet() (err error) {
	c.loginTimer = time.AfterFunc(c.server.Limits().MaxLogin, func() {
		c.cancel()
		_ = c.raw.Close() // which also ends a write to a client that does not read
	})
	peer := Peer{Addr: c.raw.RemoteAddr(), Listener: c.listener, Vouched: c.vouched}
	if secure, ok := c.socket.(*tls.Conn); ok {
		if err := secure.HandshakeContext(c.ctx); err != nil {
			return c.failHandshake(err)
		}
		if chains := secure.ConnectionState().VerifiedChains; len(chains) > 0 {
			peer.Certificate = chains[0][0]
		}
	}
	c.session, err = c.server.Handler.Connect(peer)
	if err == nil {
		c.noteLogin()
	}
	return err
}

func (c *conn) noteLogin() {
	if c.loginTimer != nil && c.session.LoggedIn() {
		c.loginTimer.Stop()
		c.loginTimer = nil
	}
}

func (c *conn) failHandshake(err error) error {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errors.New(
			"this listener speaks TLS, and the client does not; set its security.protocol to SSL or SASL_SSL")
	}
	// A TLS 1.3 client is already sending.
	// Closing on unread bytes would reset the connection, and hide the alert that tells it why.
	if tcp, ok := c.raw.(*net.TCPConn); ok && tcp.CloseWrite() == nil && c.allowRead(alertLinger) == nil {
		_, _ = io.CopyN(io.Discard, tcp, alertLingerBytes)
	}
	return fmt.Errorf("TLS handshake: %w", err)
}
