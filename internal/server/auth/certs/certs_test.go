package certs

import (
	"crypto/x509/pkix"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
)

func open(t testing.TB, content string) (*Store, error) {
	path := filepath.Join(t.TempDir(), "my store")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Open(Source{Chain: PEM{Setting: "the.setting", Path: path}}, slog.New(slog.DiscardHandler))
}

func TestStoresAsPeopleSaveThem(t *testing.T) {
	authority := certtest.NewAuthority(t)
	own := authority.Issue(t, pkix.Name{CommonName: "node"})
	whole := own.KeyPEM + own.CertPEM + authority.CertPEM
	for name, content := range map[string]string{
		"key last":     own.CertPEM + authority.CertPEM + own.KeyPEM,
		"from Windows": "\ufeff" + strings.ReplaceAll(whole, "\n", "\r\n"),
		"indented":     strings.ReplaceAll(whole, "\n", "\n    "),
		"lines joined": strings.ReplaceAll(whole, "\n", " "),
		"lines run on": strings.ReplaceAll(whole, "\n", ""),
		"with annotations": strings.ReplaceAll(whole, "-----BEGIN",
			"Bag Attributes\n    friendlyName: node\n-----BEGIN"),
	} {
		if store, err := open(t, content); err != nil || len(store.Current().Certificate.Certificate) != 2 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRefusedStores(t *testing.T) {
	authority := certtest.NewAuthority(t)
	own := authority.Issue(t, pkix.Name{CommonName: "node"})
	for content, want := range map[string]string{
		"\xfe\xed\xfe\xed\x00": "my store' -destkeystore store.p12",
		"\x30\x82\x0a\x00":     "openssl pkcs12 -in '",
		own.CertPEM:            "has no private key",
		own.KeyPEM:             "has no certificate",
		own.KeyPEM + authority.CertPEM + own.CertPEM:                                 "put its issuers after it",
		own.KeyPEM + own.CertPEM + authority.CertPEM[:200]:                           "cut short",
		own.KeyPEM + own.CertPEM + authority.CertPEM[:7]:                             "cut short",
		own.CertPEM + strings.ReplaceAll(own.KeyPEM, "PRIVATE", "ENCRYPTED PRIVATE"): "openssl pkey -in",
	} {
		_, err := open(t, content)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "the.setting") ||
			strings.Contains(err.Error(), own.KeyPEM[70:90]) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzPEM(f *testing.F) {
	own := certtest.NewAuthority(f)
	f.Add(own.KeyPEM+own.CertPEM, own.CertPEM)
	f.Fuzz(func(t *testing.T, chain, trusted string) {
		m, err := Source{Trusted: PEM{Text: "set"}}.parse(texts{chain: chain, trusted: trusted})
		if err == nil && (m.Certificate.Leaf == nil || m.Certificate.PrivateKey == nil || m.Trusted == nil) {
			t.Fatalf("accepted without all its parts: %+v", m)
		}
	})
}
