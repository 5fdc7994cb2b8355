package peer

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/server/auth/certs"
)

const (
	// protocolName is agreed in the TLS handshake, so that a listener for clients with the same certificate
	// is never taken for a node.
	protocolName = "partita-cluster"
	// tlsHandshakeByte opens a TLS connection. A plain one opens with a zero, from the size of a hello.
	tlsHandshakeByte = 0x16
	tlsRecordBytes   = 16 << 10

	sameTLS = "give every node the cluster.ssl settings, or none"
)

var (
	errPlainPeer = errors.New("this node uses TLS on the cluster port, but the other does not; " + sameTLS)
	errTLSPeer   = errors.New("the other node uses TLS on the cluster port, but this one does not; " + sameTLS)
)

// TLS encrypts connections, and admits only nodes.
//
// An authority's signature is not enough, since it may sign for clients too. A
// node's certificate also carries one of Names. The host that was dialled plays no
// part: addresses change, an accepting node knows none, and the hello says who answered.
type TLS struct {
	Material func() *certs.Material // called for each handshake; it has authorities
	Names    []string
}

// CheckOwn finds out whether nodes with the same settings would admit this one.
func (s *TLS) CheckOwn() error {
	material := s.Material()
	var chain []*x509.Certificate
	for _, der := range material.Certificate.Certificate {
		link, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		chain = append(chain, link)
	}
	if err := s.verify(material, chain, x509.ExtKeyUsageServerAuth); err != nil {
		return err
	}
	return s.verify(material, chain, x509.ExtKeyUsageClientAuth)
}

func (s *TLS) verify(material *certs.Material, chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	leaf := chain[0]
	options := x509.VerifyOptions{
		Roots: material.Trusted, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage},
	}
	for _, link := range chain[1:] {
		options.Intermediates.AddCert(link)
	}
	_, err := leaf.Verify(options)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, isUnknown := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case isUnknown:
		return fmt.Errorf("the certificate of %q is signed by %q, which is not in cluster.ssl.truststore.location",
			leaf.Subject, leaf.Issuer)
	case isInvalid && invalid.Reason == x509.IncompatibleUsage:
		return fmt.Errorf("the certificate of %q is not for both servers and clients; "+
			"issue it with extendedKeyUsage=serverAuth,clientAuth", leaf.Subject)
	case isInvalid && invalid.Reason == x509.Expired:
		// Not the library's text, which has the current time and so would be logged anew at every try.
		return fmt.Errorf("the certificate of %q is valid only from %s to %s; renew it, or set the clock",
			invalid.Cert.Subject, invalid.Cert.NotBefore, invalid.Cert.NotAfter)
	case err != nil:
		return fmt.Errorf("the certificate of %q is not valid: %w", leaf.Subject, err)
	case !slices.ContainsFunc(leaf.DNSNames, s.namesNode):
		return fmt.Errorf("the certificate of %q is not a node's: it has no subject alternative name DNS:%s, "+
			"as cluster.ssl.node.names requires",
			leaf.Subject, strings.Join(s.Names, " or DNS:"))
	default:
		return nil
	}
}

// namesNode does not expand wildcards: whoever holds *.example.com is not thereby a node.
func (s *TLS) namesNode(name string) bool {
	return slices.ContainsFunc(s.Names, func(wanted string) bool { return strings.EqualFold(name, wanted) })
}

// config serves either side of one handshake. The other side's certificate must be good for usage.
func (s *TLS) config(usage x509.ExtKeyUsage) *tls.Config {
	material := s.Material()
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{protocolName},
		Certificates:           []tls.Certificate{material.Certificate},
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		//nolint:gosec // VerifyConnection checks the chain
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if state.NegotiatedProtocol != protocolName {
				return errNotAPeer
			}
			return s.verify(material, state.PeerCertificates, usage)
		},
	}
}

// readAhead is a socket whose first bytes have been looked at.
type readAhead struct {
	net.Conn
	reader *bufio.Reader
}

func (r readAhead) Read(into []byte) (int, error) { return r.reader.Read(into) }

// encrypt moves a new connection onto TLS, with tls.Client or tls.Server.
func (c *Conn) encrypt(ctx context.Context, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) error {
	stream := side(readAhead{c.socket, c.reader}, config)
	err := stream.HandshakeContext(ctx)
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.RecordHeader[0] == 0 {
		return errPlainPeer
	} else if ok {
		return errNotAPeer
	} else if err != nil {
		return err
	}
	c.reader, c.sealer = bufio.NewReader(stream), bufio.NewWriterSize(stream, tlsRecordBytes)
	return nil
}

// explainAlert words the other node's refusal of this one's certificate, which comes without a reason.
func explainAlert(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "remote error" {
		return fmt.Errorf("the other node refused the TLS handshake (%w); its log says why", network.Err)
	}
	return err
}
