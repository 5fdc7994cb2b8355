package network

import (
	"errors"
	"net"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
)

// lobbyTimeout is as long as most clients wait for an answer.
const lobbyTimeout = 30 * time.Second

// receive takes a connection from a listener. If the node is full it waits for room, as on Kafka:
// some clients give up after a few quick refusals. Kafka leaves it in the system's queue, but
// only an accepted connection shows its address, and so whether it may displace another.
func (s *Server) receive(l Listener, socket net.Conn) {
	resetOnClose(socket)
	err := s.admit(l, socket)
	if !errors.Is(err, errFull) || !s.lobby.TryAcquire(1) {
		s.refuseIf(err, socket)
		return
	}
	s.warn("a connection waits", "client", socket.RemoteAddr(), "cause", err)
	s.running.Go(func() {
		defer s.lobby.Release(1)
		deadline := time.Now().Add(lobbyTimeout)
		for errors.Is(err, errFull) && time.Now().Before(deadline) && clock.Sleep(s.serving, acceptPause) {
			err = s.admit(l, socket)
		}
		s.refuseIf(err, socket)
	})
}

func (s *Server) refuseIf(err error, socket net.Conn) {
	if err != nil {
		s.Traffic.RefusedClient()
		s.warn("refused a connection", "client", socket.RemoteAddr(), "cause", err)
		_ = socket.Close() // nothing was written
	}
}
