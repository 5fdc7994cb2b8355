package network

import "net"

// Adopt serves a connection that no listener has accepted, as if the named one
// had, but without its TLS. It counts against the same limits. Vouched becomes Peer.Vouched.
func (s *Server) Adopt(socket net.Conn, listener, vouched string) {
	s.adopting.Lock()
	defer s.adopting.Unlock()
	if s.serving.Err() != nil {
		_ = socket.Close() // nothing was written
		return
	}
	s.refuseIf(s.admit(Listener{Name: listener, vouched: vouched}, socket), socket)
}
