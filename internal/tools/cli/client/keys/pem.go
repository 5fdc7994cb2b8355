package keys

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/youmark/pkcs8"

	"github.com/partita-log/partita/internal/base/lazy"
)

// IsPEM tells PEM itself from the name of a file.
func IsPEM(text string) bool { return strings.Contains(text, "-----BEGIN") }

// pemBlock needs no line ends, unlike encoding/pem: a properties file drops them.
var pemBlock = lazy.Regexp(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

const convertKey = "convert it with `openssl pkcs8 -topk8 -v2 aes256`"

func openPEM(data []byte, passwords Passwords) (contents, error) {
	blocks := pemBlock().FindAllStringSubmatch(string(data), -1)
	if len(blocks) < strings.Count(string(data), "-----BEGIN") {
		return contents{}, errors.New(
			"a PEM block has no END line; in a properties file, end each of its lines but the last with a backslash")
	}
	var found contents
	for _, block := range blocks {
		kind, body := block[1], block[2]
		if strings.Contains(body, "Proc-Type:") {
			return contents{}, errors.New("the private key is encrypted in OpenSSL's old format; " + convertKey)
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(body), ""))
		switch {
		case err != nil:
			return contents{}, fmt.Errorf("its %s block is damaged: %w", kind, err)
		case kind == "CERTIFICATE":
			certificate, err := x509.ParseCertificate(der)
			if err != nil {
				return contents{}, fmt.Errorf("a certificate is damaged: %w", err)
			}
			found.certificates = append(found.certificates, certificate)
		case strings.HasSuffix(kind, "PRIVATE KEY"):
			found.key = func() (crypto.PrivateKey, error) {
				return parseKey(kind, der, cmp.Or(passwords.Key, passwords.Store))
			}
		}
	}
	return found, nil
}

func parseKey(kind string, der []byte, password string) (crypto.PrivateKey, error) {
	switch kind {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		if password == "" {
			return nil, ErrKeyPassword
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
		// The library has no value to compare with.
		if err != nil && strings.Contains(err.Error(), "incorrect password") {
			return nil, ErrKeyPassword
		} else if err != nil {
			return nil, fmt.Errorf("the private key cannot be decrypted (%w); %s", err, convertKey)
		}
		return key, nil
	default:
		return x509.ParsePKCS8PrivateKey(der)
	}
}
