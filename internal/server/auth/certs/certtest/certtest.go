// Package certtest makes certificates for tests.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Identity is a certificate and its key. The files last as long as the test.
type Identity struct {
	Certificate     tls.Certificate
	CertPEM, KeyPEM string
	// StoreFile has the key and then the certificate, as Kafka's PEM key stores do.
	CertFile, KeyFile, StoreFile string
}

// NewAuthority returns a self-signed authority.
func NewAuthority(t testing.TB) *Identity {
	t.Helper()
	return create(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority " + rand.Text()}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue returns a certificate for a client or a server, valid for the loopback addresses and any further host names.
func (authority *Identity) Issue(t testing.TB, subject pkix.Name, hosts ...string) *Identity {
	t.Helper()
	return create(t, authority, &x509.Certificate{
		Subject: subject, DNSNames: append([]string{"localhost"}, hosts...),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// Pool returns a pool that trusts the authority alone.
func (authority *Identity) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(authority.Certificate.Leaf)
	return pool
}

func create(t testing.TB, issuer *Identity, template *x509.Certificate) *Identity {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, 7)
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		signer = issuer.Certificate
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)
	dir := t.TempDir()
	id := &Identity{
		CertPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		KeyPEM:   string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
		CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"),
		StoreFile: filepath.Join(dir, "store.pem"),
	}
	id.Certificate, err = tls.X509KeyPair([]byte(id.CertPEM), []byte(id.KeyPEM))
	check(err)
	for path, text := range map[string]string{
		id.CertFile: id.CertPEM, id.KeyFile: id.KeyPEM, id.StoreFile: id.KeyPEM + id.CertPEM,
	} {
		check(os.WriteFile(path, []byte(text), 0o600))
	}
	return id
}
