package access

import (
	"crypto/tls"
	"net/netip"
	"slices"

	"github.com/partita-log/partita/internal/config"
)

// Listener is one of the node's listeners for Kafka clients. A visitor is treated as a client of one of them.
type Listener struct {
	config.Listener
	Bound netip.Addr
}

func (l Listener) needsCertificate() bool {
	return l.TLS != nil && l.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}

// Identifies reports whether the listener's clients must prove who they are.
func (l Listener) Identifies() bool { return l.SASL != nil || l.needsCertificate() }

// Refusal says why a visitor is not served, and what the operator can do about it.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// The refusals.
const (
	ErrCertificates Refusal = "This node knows its clients by their certificates, " +
		"and the console cannot ask a browser for one. " +
		"Give the node a SASL listener that needs no certificate, if only on loopback, and log in with a password."
	ErrUnreachable Refusal = "No Kafka listener that the console can use is open at the address by which you came, " +
		"so the console is not either. " +
		"Open it on the node's own machine, or through a tunnel to it."
	ErrUnencrypted Refusal = "This node protects its clients with TLS or a login, " +
		"and this page would cross the network unencrypted. " +
		"Open it through a tunnel, such as ssh -L or kubectl port-forward, " +
		"or put a proxy with TLS in front of it and set console.allow.unencrypted=true."
)

// Choose returns the listener for a visitor who has come from one address to another. If any listener
// identifies its clients, it is one with a login. It is always one that the visitor could connect to.
func Choose(listeners []Listener, from, to netip.Addr, allowUnencrypted bool) (Listener, error) {
	usable := slices.Clone(listeners)
	if slices.ContainsFunc(listeners, Listener.Identifies) {
		usable = slices.DeleteFunc(usable, func(l Listener) bool { return l.SASL == nil || l.needsCertificate() })
	}
	local := from.IsLoopback()
	i := slices.IndexFunc(usable, func(l Listener) bool { return local || l.Bound.IsUnspecified() || l.Bound == to })
	switch {
	case len(usable) == 0:
		return Listener{}, ErrCertificates
	case i < 0:
		return Listener{}, ErrUnreachable
	case !local && !allowUnencrypted && (usable[i].TLS != nil || usable[i].SASL != nil):
		return Listener{}, ErrUnencrypted
	}
	return usable[i], nil
}
