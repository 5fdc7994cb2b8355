// Package keys reads certificates and private keys from the stores that Kafka's
// clients use: PEM, PKCS#12 and JKS. As in Java, the content decides which one
// a store is, since keytool writes PKCS#12 into files that are named .jks.
package keys

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
)

// Errors that the caller can cure with another password.
var (
	ErrStorePassword = errors.New("the store's password is wrong or missing")
	ErrKeyPassword   = errors.New("the private key's password is wrong or missing")
)

// ErrNoKey means that a store holds certificates only.
var ErrNoKey = errors.New("it holds no private key")

var errNoCertificate = errors.New("it holds no certificate")

// Passwords open a store. A key without a password of its own has the store's.
type Passwords struct{ Store, Key string }

// contents is what a store holds. Keys are decrypted only for those who need one.
type contents struct {
	certificates []*x509.Certificate
	key          func() (crypto.PrivateKey, error) // nil without one
}

func open(data []byte, passwords Passwords) (contents, error) {
	switch {
	case bytes.HasPrefix(data, jksMagic):
		return openJKS(data, passwords)
	case bytes.HasPrefix(data, derSequence):
		return openDER(data, passwords.Store)
	case IsPEM(string(data)):
		return openPEM(data, passwords)
	default:
		return contents{}, errors.New("it is not PEM, PKCS#12 or JKS")
	}
}

// Authorities returns the certificates of a trust store.
func Authorities(data []byte, password string) (*x509.CertPool, error) {
	store, err := open(data, Passwords{Store: password})
	if err != nil {
		return nil, err
	}
	if len(store.certificates) == 0 {
		return nil, errNoCertificate
	}
	pool := x509.NewCertPool()
	for _, certificate := range store.certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

// Identity returns the private key of a key store, with its chain of certificates.
func Identity(data []byte, passwords Passwords) (tls.Certificate, error) {
	store, err := open(data, passwords)
	switch {
	case err != nil:
		return tls.Certificate{}, err
	case store.key == nil:
		return tls.Certificate{}, ErrNoKey
	case len(store.certificates) == 0:
		return tls.Certificate{}, errNoCertificate
	}
	key, err := store.key()
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf := find(store.certificates, func(c *x509.Certificate) bool { return certifies(c, key) })
	if leaf == nil {
		return tls.Certificate{}, errors.New("the private key does not belong to the certificate")
	}
	identity := tls.Certificate{PrivateKey: key, Leaf: leaf}
	// A store lists its certificates in any order, among others that it merely trusts.
	for link := leaf; link != nil; {
		identity.Certificate = append(identity.Certificate, link.Raw)
		store.certificates = slices.DeleteFunc(store.certificates, link.Equal)
		link = find(store.certificates, func(c *x509.Certificate) bool {
			return bytes.Equal(c.RawSubject, link.RawIssuer)
		})
	}
	return identity, nil
}

func find(certificates []*x509.Certificate, wanted func(*x509.Certificate) bool) *x509.Certificate {
	if i := slices.IndexFunc(certificates, wanted); i >= 0 {
		return certificates[i]
	}
	return nil
}

func certifies(certificate *x509.Certificate, key crypto.PrivateKey) bool {
	signer, signs := key.(crypto.Signer)
	public, compares := certificate.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	return signs && compares && public.Equal(signer.Public())
}
