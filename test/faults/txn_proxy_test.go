//go:build linux

package faults

import (
	"context"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// meddleOdds is one in how many requests the proxy delays, and one in how many it repeats.
	meddleOdds = 12
	// Places in a request's frame.
	keyAt, versionAt = 4, 6
)

// meddler is a proxy on a producer's side of its connections. It keeps copies of some Produce and
// EndTxn requests, to deliver late.
// Either the original goes through as well, or the connection breaks and the client sends it again.
type meddler struct {
	mu         sync.Mutex
	kept       []lateRequest
	trap       chan lateRequest // if set, the next Produce goes here instead
	passed     map[kmsg.Key]int // since the last call of retried
	endVersion int16            // of the latest EndTxn
}

type lateRequest struct {
	key   kmsg.Key
	addr  string
	frame []byte
}

// meddledConn relies on franz-go writing each request in one call.
type meddledConn struct {
	net.Conn
	meddler *meddler
}

func (m *meddler) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: answerTimeout}).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return meddledConn{conn, m}, nil
}

func (c meddledConn) Write(frame []byte) (int, error) {
	if c.meddler.admits(lateRequest{
		kmsg.Key(binary.BigEndian.Uint16(frame[keyAt:])), c.RemoteAddr().String(), slices.Clone(frame),
	}) {
		return c.Conn.Write(frame)
	}
	return len(frame), c.Conn.(*net.TCPConn).CloseWrite() // the node then hangs up
}

func (m *meddler) admits(r lateRequest) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.key == kmsg.EndTxn {
		m.endVersion = int16(binary.BigEndian.Uint16(r.frame[versionAt:]))
	}
	switch luck := rand.IntN(meddleOdds); {
	case r.key == kmsg.Produce && m.trap != nil:
		select {
		case m.trap <- r:
		default:
		}
		return false
	case (r.key == kmsg.Produce || r.key == kmsg.EndTxn) && luck < 2:
		m.kept = append(m.kept, r)
		if luck == 0 {
			return false
		}
	}
	m.passed[r.key]++
	return true
}

// trapProduces lets no Produce through until it is called with nil.
func (m *meddler) trapProduces(trap chan lateRequest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trap = trap
}

// take removes and returns the copies that are due.
func (m *meddler) take(due func(lateRequest) bool) (taken []lateRequest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept = slices.DeleteFunc(m.kept, func(r lateRequest) bool {
		if !due(r) {
			return false
		}
		taken = append(taken, r)
		return true
	})
	return taken
}

// retried reports whether, since its last call, more than one request to end a transaction or to commit
// its offsets has gone out.
func (m *meddler) retried() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer clear(m.passed)
	return m.passed[kmsg.EndTxn] > 1 || m.passed[kmsg.TxnOffsetCommit] > 1
}

// sawBumpingEnd reports whether the latest EndTxn was of the second generation.
func (m *meddler) sawBumpingEnd() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.endVersion >= 5
}

// deliver reports whether the node has answered. If not, the request may still take effect.
func (r lateRequest) deliver() bool {
	conn, err := net.DialTimeout("tcp", r.addr, answerTimeout)
	if err != nil {
		return false
	}
	defer conn.Close()
	err = conn.SetDeadline(time.Now().Add(answerTimeout))
	if err == nil {
		_, err = conn.Write(r.frame)
	}
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	return err == nil
}
