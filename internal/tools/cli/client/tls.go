package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/partita-log/partita/internal/tools/cli/client/keys"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// maxStoreBytes is many times a system's bundle of authorities.
const maxStoreBytes = 8 << 20

// Store holds certificates or a key.
type Store struct {
	Origin string // the flag, variable or property that gave it
	Value  Secret // a file's name, or PEM itself
}

func (s Store) isInline() bool { return keys.IsPEM(string(s.Value)) }

// blame puts the store's origin before err.
func (s Store) blame(err error) error {
	if s.isInline() {
		return fmt.Errorf("%s: %w", s.Origin, err)
	}
	return fmt.Errorf("%s %q: %w", s.Origin, string(s.Value), err)
}

func (s Store) read() ([]byte, error) {
	if s.Value == "" || s.isInline() {
		return []byte(s.Value), nil
	}
	data, err := ReadSmallFile(string(s.Value), maxStoreBytes)
	if err != nil && len(s.Value) > maxShownPath {
		return nil, fmt.Errorf("%s is neither PEM nor the name of a file", s.Origin)
	} else if err != nil {
		return nil, s.blame(err)
	}
	return data, nil
}

// readAll also takes a directory, as librdkafka does for authorities, and joins the PEM files in it.
func (s Store) readAll() (all []byte, err error) {
	files, err := os.ReadDir(string(s.Value))
	if err != nil {
		return s.read()
	}
	for _, file := range files {
		data, err := ReadSmallFile(filepath.Join(string(s.Value), file.Name()), maxStoreBytes-len(all))
		if err == nil && bytes.Contains(data, []byte("-----BEGIN CERTIFICATE")) {
			all = append(all, data...)
		}
	}
	if all == nil {
		return nil, s.blame(errors.New("the directory has no PEM certificate that can be read"))
	}
	return all, nil
}

// maxShownPath is below the length of a private key that has lost its BEGIN line.
const maxShownPath = 160

// ReadSmallFile leaves it to the caller to name the file in an error.
func ReadSmallFile(path string, maxBytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, render.Cause(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(maxBytes)+1))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxBytes)
	}
	return data, render.Cause(err)
}

func (s Security) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.Authorities.Value != "" {
		data, err := s.Authorities.readAll()
		if err != nil {
			return nil, err
		}
		config.RootCAs, err = keys.Authorities(data, string(s.TrustPassword))
		if errors.Is(err, keys.ErrStorePassword) {
			err = fmt.Errorf("%w; set ssl.truststore.password or PARTITA_TLS_CA_PASSWORD", err)
		}
		if err != nil {
			return nil, s.Authorities.blame(err)
		}
	}
	if s.Certificate.Value != "" || s.Key.Value != "" {
		identity, err := s.identity()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}

func (s Security) identity() (identity tls.Certificate, err error) {
	data, err := s.Certificate.read()
	if err != nil {
		return identity, err
	}
	holder := s.Certificate
	if s.Key.Value != "" {
		key, err := s.Key.read()
		if err != nil {
			return identity, err
		}
		holder = s.Key
		if !keys.IsPEM(string(data)) || !keys.IsPEM(string(key)) {
			return identity, holder.blame(errors.New("a separate key must be PEM, and needs its certificate as PEM " +
				"in --tls-cert or ssl.keystore.certificate.chain"))
		}
		data = slices.Concat(data, key)
	}
	identity, err = keys.Identity(data, keys.Passwords{Store: string(s.StorePassword), Key: string(s.KeyPassword)})
	switch {
	case err == nil:
		return identity, nil
	case errors.Is(err, keys.ErrStorePassword):
		err = fmt.Errorf("%w; set ssl.keystore.password or PARTITA_TLS_KEY_PASSWORD", err)
	case errors.Is(err, keys.ErrKeyPassword):
		err = fmt.Errorf("%w; set ssl.key.password or PARTITA_TLS_KEY_PASSWORD", err)
	case errors.Is(err, keys.ErrNoKey):
		err = fmt.Errorf("%w; give the key with --tls-key or ssl.keystore.key", err)
	}
	return identity, holder.blame(err)
}

// dial connects, with TLS if that is asked for.
func (c credentials) dial(ctx context.Context, address string) (net.Conn, error) {
	if c.tls == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	config := c.tls.Clone()
	config.InsecureSkipVerify = true //nolint:gosec // verify takes over, to match host names as Java does
	config.VerifyConnection = func(state tls.ConnectionState) error { return c.verify(host, state.PeerCertificates) }
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
}

func (c credentials) verify(host string, chain []*x509.Certificate) error {
	if c.anyCertificate {
		return nil
	}
	options := x509.VerifyOptions{Roots: c.tls.RootCAs, Intermediates: x509.NewCertPool()}
	for _, link := range chain[1:] {
		options.Intermediates.AddCert(link)
	}
	leaf := *chain[0]
	_, err := leaf.Verify(options)
	if err == nil && !c.anyHost {
		// Java falls back on the common name, and many a private authority relies on that.
		if len(leaf.DNSNames) == 0 && c.tls.RootCAs != nil && leaf.Subject.CommonName != "" {
			leaf.DNSNames = []string{leaf.Subject.CommonName}
		}
		err = leaf.VerifyHostname(host)
	}
	if err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
