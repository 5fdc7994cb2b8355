package peer

import (
	"context"
	"errors"
	"net"
	"time"
)

// acceptRetryInterval follows a failed accept, which usually means that the process is out of descriptors.
const acceptRetryInterval = 100 * time.Millisecond

// accept leaves connections beyond the limit in the listener's backlog: hanging up on them would look like a crash.
func (t *Transport) accept() {
	slots := make(chan struct{}, MaxConnections)
	release := func() { <-slots }
	for {
		select {
		case slots <- struct{}{}:
		case <-t.ctx.Done():
			return
		}
		socket, err := t.options.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			t.options.Logger.Warn("cannot accept a connection on the cluster port", "error", err)
			release()
			time.Sleep(acceptRetryInterval)
		default:
			conn := t.newConn(socket, release)
			t.tasks.Go(func() { t.serve(conn) })
		}
	}
}

func (t *Transport) serve(conn *Conn) {
	defer conn.cancel()
	deadline := time.Now().Add(handshakeTimeout)
	if conn.socket.SetDeadline(deadline) != nil || t.secure(conn) != nil {
		return
	}
	sealed, err := conn.ReceiveWithin(time.Until(deadline))
	greeting, malformed := decodeHello(sealed)
	if err != nil && !errors.Is(err, errTooLarge) {
		return
	}
	if malformed != nil {
		t.options.Logger.Debug("hung up on a stranger at the cluster port", "from", conn.socket.RemoteAddr().String())
		return
	}
	answer, handler := t.admit(conn, greeting)
	if answer.from.Cluster == greeting.from.Cluster && answer.from.Generation < greeting.from.Generation {
		t.noteRefusal(&Refusal{Reason: Superseded, By: greeting.from, Of: answer.from})
	}
	if conn.Send(answer.encode()) == nil && answer.reason == accepted {
		handler(conn.ctx, conn)
	}
}

func (t *Transport) admit(conn *Conn, greeting hello) (answer hello, handler func(context.Context, *Conn)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	answer = hello{service: greeting.service, to: greeting.from.Node, reason: t.checkHello(greeting), from: t.self}
	if answer.reason == accepted {
		t.establish(conn, greeting.service, greeting.from, greeting.from.Address)
	}
	return answer, t.handlers[greeting.service]
}
