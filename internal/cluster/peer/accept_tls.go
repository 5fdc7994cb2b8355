package peer

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"time"
)

const (
	// warningInterval spaces the warnings about refused handshakes, which anyone can cause.
	warningInterval = 10 * time.Second
	maxLingerBytes  = 64 << 10
)

// secure takes an accepted connection as far as its hello. The caller has set a deadline.
func (t *Transport) secure(conn *Conn) error {
	first, err := conn.reader.Peek(1)
	switch {
	case err != nil:
		return err
	case t.options.TLS != nil && first[0] == tlsHandshakeByte:
		err = conn.encrypt(conn.ctx, tls.Server, t.options.TLS.config(x509.ExtKeyUsageClientAuth))
	case t.options.TLS != nil:
		sealed, _ := conn.Receive() // a failure leaves nothing to decode
		if _, err := decodeHello(sealed); err != nil {
			return err
		}
		err = errPlainPeer
		_ = conn.Send(hello{reason: tlsDiffers}.encode()) // it says nothing about this node, and is all that is said
	case first[0] == tlsHandshakeByte:
		err = errTLSPeer
		_ = conn.Send(hello{reason: tlsDiffers}.encode()) // as above
	}
	if err == nil {
		return nil
	}
	if !isGone(err) && !errors.Is(err, os.ErrDeadlineExceeded) && conn.ctx.Err() == nil {
		t.warnings.Do(func() {
			t.options.Logger.Warn("a handshake on the cluster port failed",
				"from", conn.socket.RemoteAddr().String(), "error", explainAlert(err))
		})
	}
	// Hanging up on unread bytes resets the connection, and the dialer would take this node for dead.
	_, _ = io.CopyN(io.Discard, conn.socket, maxLingerBytes)
	return err
}
