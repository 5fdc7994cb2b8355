package keys

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

var (
	jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}
	// derSequence opens PKCS#12, and a bare certificate too.
	derSequence = []byte{0x30}
)

func openDER(data []byte, password string) (contents, error) {
	if certificate, err := x509.ParseCertificate(data); err == nil {
		return contents{certificates: []*x509.Certificate{certificate}}, nil
	}
	if trusted, err := pkcs12.DecodeTrustStore(data, password); err == nil {
		return contents{certificates: trusted}, nil
	}
	key, first, others, err := pkcs12.DecodeChain(data, password)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) || errors.Is(err, pkcs12.ErrDecryption) {
		return contents{}, ErrStorePassword
	} else if err != nil {
		return contents{}, fmt.Errorf("it cannot be read as PKCS#12 (%w); convert it to PEM with `openssl pkcs12`", err)
	}
	return contents{certificates: append(others, first), key: func() (crypto.PrivateKey, error) { return key, nil }},
		nil
}

func openJKS(data []byte, passwords Passwords) (contents, error) {
	store := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	// The password only feeds a digest at the end. Without one, Java skips that check too.
	if err := store.Load(bytes.NewReader(data), []byte(passwords.Store)); err != nil {
		if err.Error() != "got invalid digest" { // the library has no value to compare with
			return contents{}, fmt.Errorf("it is a damaged JKS store (%w)", err)
		}
		if passwords.Store != "" {
			return contents{}, ErrStorePassword
		}
	}
	var found contents
	for _, alias := range store.Aliases() {
		chain, err := store.GetPrivateKeyEntryCertificateChain(alias)
		if err != nil {
			entry, _ := store.GetTrustedCertificateEntry(alias) // the only other kind
			chain = []keystore.Certificate{entry.Certificate}
		} else if found.key == nil {
			found.key = func() (crypto.PrivateKey, error) {
				entry, err := store.GetPrivateKeyEntry(alias, []byte(cmp.Or(passwords.Key, passwords.Store)))
				if err != nil {
					return nil, ErrKeyPassword
				}
				return x509.ParsePKCS8PrivateKey(entry.PrivateKey)
			}
		}
		for _, link := range chain {
			// A copy of Java's cacerts holds old roots that Go refuses. They cannot vouch for a broker anyway.
			if certificate, err := x509.ParseCertificate(link.Content); err == nil {
				found.certificates = append(found.certificates, certificate)
			}
		}
	}
	return found, nil
}
