package keys

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
)

var right = Passwords{Store: "store-secret", Key: "key-secret"}

// stores holds one key in every format, beside its authority and a stranger that is merely trusted.
func stores(t testing.TB) (byFormat map[string][]byte, client, ca *certtest.Identity) {
	ca, stranger := certtest.NewAuthority(t), certtest.NewAuthority(t)
	client = ca.Issue(t, pkix.Name{CommonName: "client"})
	key, leaf := client.Certificate.PrivateKey, client.Certificate.Leaf

	jks, saved := keystore.New(), &bytes.Buffer{}
	link := func(of *certtest.Identity) keystore.Certificate {
		return keystore.Certificate{Type: "X.509", Content: of.Certificate.Leaf.Raw}
	}
	entry := keystore.PrivateKeyEntry{
		PrivateKey:       testutil.Get(x509.MarshalPKCS8PrivateKey(key)),
		CertificateChain: []keystore.Certificate{link(client), link(ca)},
	}
	testutil.Get(0,
		errors.Join(jks.SetTrustedCertificateEntry("a", keystore.TrustedCertificateEntry{Certificate: link(stranger)}),
			jks.SetPrivateKeyEntry("b", entry, []byte(right.Key)), jks.Store(saved, []byte(right.Store))))

	encrypted := pem.EncodeToMemory(&pem.Block{
		Type: "ENCRYPTED PRIVATE KEY", Bytes: testutil.Get(pkcs8.MarshalPrivateKey(key, []byte(right.Key), nil)),
	})
	chain := stranger.CertPEM + ca.CertPEM + client.CertPEM
	return map[string][]byte{
		"PEM":           []byte("Bag Attributes\r\n" + strings.ReplaceAll(chain+client.KeyPEM, "\n", "\r\n")),
		"joined PEM":    []byte(strings.ReplaceAll(client.KeyPEM+chain, "\n", "")),
		"encrypted PEM": append(encrypted, chain...),
		"JKS":           saved.Bytes(),
		"PKCS#12": testutil.Get(pkcs12.Modern.Encode(key, leaf,
			[]*x509.Certificate{stranger.Certificate.Leaf, ca.Certificate.Leaf}, right.Store)),
	}, client, ca
}

func TestEveryFormat(t *testing.T) {
	byFormat, client, ca := stores(t)
	for format, data := range byFormat {
		identity, err := Identity(data, right)
		if err != nil || len(identity.Certificate) != 2 || !identity.Leaf.Equal(client.Certificate.Leaf) ||
			!bytes.Equal(identity.Certificate[1], ca.Certificate.Leaf.Raw) {
			t.Errorf("%s: got a chain of %d, %v; want the client and its authority",
				format, len(identity.Certificate), err)
		}
		pool := testutil.Get(Authorities(data, right.Store))
		if _, err := ca.Issue(t, pkix.Name{CommonName: "broker"}).Certificate.Leaf.Verify(x509.VerifyOptions{
			Roots: pool,
		}); err != nil {
			t.Errorf("%s as a trust store: %v", format, err)
		}
	}
}

func TestPasswords(t *testing.T) {
	byFormat, _, _ := stores(t)
	for _, c := range []struct {
		format    string
		passwords Passwords
		want      error
	}{
		{"PKCS#12", Passwords{Store: "wrong"}, ErrStorePassword},
		{"PKCS#12", Passwords{}, ErrStorePassword},
		{"JKS", Passwords{Store: "wrong", Key: right.Key}, ErrStorePassword},
		{"JKS", Passwords{Store: right.Store}, ErrKeyPassword},
		{"JKS", Passwords{Key: right.Key}, nil},
		{"encrypted PEM", Passwords{Key: "wrong"}, ErrKeyPassword},
		{"encrypted PEM", Passwords{}, ErrKeyPassword},
	} {
		if _, err := Identity(byFormat[c.format], c.passwords); !errors.Is(err, c.want) {
			t.Errorf("%s with %+v: got %v, want %v", c.format, c.passwords, err, c.want)
		}
	}
}

func TestUnusableStores(t *testing.T) {
	byFormat, client, ca := stores(t)
	for data, want := range map[string]string{
		"":                                "not PEM, PKCS#12 or JKS",
		client.CertPEM:                    "no private key",
		client.KeyPEM:                     "no certificate",
		client.CertPEM + ca.KeyPEM:        "does not belong",
		client.CertPEM + ca.KeyPEM[:80]:   "no END line",
		string(byFormat["JKS"][:100]):     "damaged JKS",
		string(byFormat["PKCS#12"][:100]): "cannot be read as PKCS#12",
	} {
		if _, err := Identity([]byte(data), right); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
