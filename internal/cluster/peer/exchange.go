package peer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

const (
	// maxCallTime bounds a call, whatever its context allows.
	maxCallTime = 30 * time.Second
	// callIdleTimeout is how long the serving side keeps a connection that carries no calls.
	callIdleTimeout = 5 * time.Minute
	maxIdlePerRoute = 2
	codeBytes       = 2
)

type route struct {
	node    kafka.NodeID
	service Service
}

// Exchange sends a request and receives its reply. A failure, or the end of ctx, closes the connection.
func (c *Conn) Exchange(ctx context.Context, request []byte) (reply []byte, err error) {
	stop := context.AfterFunc(ctx, c.cancel)
	err = c.Send(request)
	if err == nil {
		reply, err = c.Receive()
	}
	if !stop() || err != nil {
		c.cancel()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return reply, nil
}

// call sends a request to a service that handleCalls serves, and returns the
// reply or the handler's error. Each call in flight has a connection to itself.
// If one that was kept from an earlier call turns out dead, the request is sent
// again on a new one: so it may arrive twice, and IsRefused sees a crash at once.
func (t *Transport) call(ctx context.Context, node kafka.NodeID, service Service, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, maxCallTime)
	defer cancel()
	for to := (route{node, service}); ; {
		conn := t.takeIdle(to)
		kept := conn != nil
		if !kept {
			var err error
			conn, err = t.Dial(ctx, node, service)
			if err != nil {
				return nil, err
			}
		}
		reply, err := conn.Exchange(ctx, request)
		if err == nil {
			defer t.keepIdle(to, conn)
			return decodeReply(node, reply)
		}
		if !kept || ctx.Err() != nil {
			return nil, fmt.Errorf("call node %d: %w", node, err)
		}
	}
}

// handleCalls serves call. The request is valid until answer returns.
// An error reaches the caller as its Kafka code and text.
func (t *Transport) handleCalls(
	service Service, answer func(ctx context.Context, from kafka.NodeID, request []byte) ([]byte, error),
) {
	t.Handle(service, func(ctx context.Context, conn *Conn) {
		for {
			request, err := conn.ReceiveWithin(callIdleTimeout)
			if err != nil {
				return
			}
			reply, err := answer(ctx, conn.Remote(), request)
			if err != nil {
				reply = []byte(*kafka.Message(err))
			}
			if conn.Send(binary.BigEndian.AppendUint16(nil, uint16(kafka.Code(err))), reply) != nil {
				return
			}
		}
	})
}

func decodeReply(from kafka.NodeID, reply []byte) ([]byte, error) {
	if len(reply) < codeBytes {
		return nil, fmt.Errorf("node %d sent a reply without an error code", from)
	}
	if code := int16(binary.BigEndian.Uint16(reply)); code != 0 {
		return nil, &kafka.Error{Code: kerr.TypedErrorForCode(code), Message: string(reply[codeBytes:])}
	}
	return bytes.Clone(reply[codeBytes:]), nil
}

func (t *Transport) takeIdle(to route) *Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	idle := t.idle[to]
	if len(idle) == 0 {
		return nil
	}
	t.idle[to] = idle[:len(idle)-1]
	return idle[len(idle)-1]
}

func (t *Transport) keepIdle(to route, conn *Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.idle[to]) == maxIdlePerRoute {
		conn.cancel()
		return
	}
	t.idle[to] = append(t.idle[to], conn)
}
