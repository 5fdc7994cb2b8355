package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/partita-log/partita/test/broker"
)

const (
	tlsProtocol = "SSL"
	tlsName     = "localhost"
)

// selfSigned writes a key store into dir. It returns a listener that uses it, and a client's settings that trust it.
func selfSigned(dir string) (broker.Security, *tls.Config, error) {
	security := broker.Security{Protocols: []string{tlsProtocol}, KeyStore: filepath.Join(dir, "broker.pem")}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return security, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: tlsName}, DNSNames: []string{tlsName},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	certificate, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(signErr, keyErr); err != nil {
		return security, nil, err
	}
	store := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...)
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: tlsName}
	trust.RootCAs.AppendCertsFromPEM(store)
	return security, trust, os.WriteFile(security.KeyStore, store, 0o600)
}
