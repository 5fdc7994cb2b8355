package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/partita-log/partita/internal/kafka"
)

// handshakeTimeout bounds the look-up, connection and handshake at one address.
const handshakeTimeout = 3 * time.Second

// errGone marks a dial that found no process behind the address.
var errGone = errors.New("nothing listens there")

// IsRefused reports whether a dial failed because nothing listens at the node's
// address. That is a sure sign of a dead process, where silence is not.
func IsRefused(err error) bool { return errors.Is(err, errGone) }

// Dial opens a connection of its own to a member. The context bounds only the dial.
func (t *Transport) Dial(ctx context.Context, node kafka.NodeID, service Service) (*Conn, error) {
	var first error
	for _, address := range t.addresses(node) {
		conn, err := t.dial(ctx, address, node, service)
		if err == nil {
			return conn, nil
		}
		t.lost(node, address)
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(first, fmt.Errorf("no address is known for node %d", node))
}

// DialAddress connects to the Join service of whichever node is at an address.
func (t *Transport) DialAddress(ctx context.Context, address string) (*Conn, error) {
	return t.dial(ctx, address, kafka.NoNode, Join)
}

func (t *Transport) dial(ctx context.Context, address string, node kafka.NodeID, service Service) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	conn, err := t.connect(ctx, address)
	if err == nil {
		err = t.greet(ctx, conn, address, hello{service: service, to: node, from: t.Self()})
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		t.noteRefusal(refusal)
		return nil, refusal
	}
	if isGone(err) {
		err = errGone
	}
	if err != nil {
		return nil, fmt.Errorf("connect to %q: %w", address, explainAlert(err))
	}
	return conn, nil
}

// isGone allows for a dying process, or a proxy in front of a dead one, which accepts and then hangs up without a word.
func isGone(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.EPIPE) || errors.Is(err, io.EOF)
}

func (t *Transport) connect(ctx context.Context, address string) (*Conn, error) {
	if err := t.ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case t.dialled <- struct{}{}:
	default:
		return nil, fmt.Errorf("this node already has %d connections to others", MaxConnections)
	}
	release := func() { <-t.dialled }
	socket, err := t.options.Dial(ctx, address)
	if err != nil {
		release()
		return nil, err
	}
	conn := t.newConn(socket, release)
	if t.options.TLS == nil {
		return conn, nil
	}
	if err := conn.encrypt(ctx, tls.Client, t.options.TLS.config(x509.ExtKeyUsageServerAuth)); err != nil {
		conn.cancel()
		return nil, err
	}
	return conn, nil
}

// greet closes the connection if it fails.
func (t *Transport) greet(ctx context.Context, conn *Conn, address string, greeting hello) error {
	sealed, err := conn.Exchange(ctx, greeting.encode())
	if errors.Is(err, errTooLarge) {
		return errNotAPeer
	}
	if err != nil {
		return err
	}
	answer, err := decodeHello(sealed)
	if answer.reason == tlsDiffers {
		err = errTLSPeer
	} else if err == nil && answer.reason != accepted {
		err = &Refusal{Reason: answer.reason, By: answer.from, Of: greeting.from}
	}
	if err != nil {
		conn.cancel()
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, former := t.membership.Former[answer.from.RaftID]; former {
		conn.cancel()
		return fmt.Errorf("the data directory that answers as node %d is no longer a member", answer.from.Node)
	}
	t.establish(conn, greeting.service, answer.from, address)
	return nil
}
