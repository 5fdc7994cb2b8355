package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/partita-log/partita/internal/base/words"
)

func (s Source) parse(t texts) (*Material, error) {
	if s.Key.absent() {
		s.Key, t.key = s.Chain, t.chain
	}
	chain, err := s.Chain.certificates(t.chain)
	if err != nil {
		return nil, err
	}
	key, err := s.Key.privateKey(t.key)
	if err != nil {
		return nil, err
	}
	var chainPEM []byte
	for _, certificate := range chain {
		chainPEM = append(chainPEM, pem.EncodeToMemory(&pem.Block{Type: certificateType, Bytes: certificate.Raw})...)
	}
	m := &Material{}
	m.Certificate, err = tls.X509KeyPair(chainPEM, pem.EncodeToMemory(key))
	if err != nil {
		return nil, fmt.Errorf("the key in %s does not serve the first certificate in %s (%w); "+
			"give that certificate's key, and put its issuers after it", s.Key, s.Chain, err)
	}
	if s.Trusted.absent() {
		return m, nil
	}
	authorities, err := s.Trusted.certificates(t.trusted)
	if err != nil {
		return nil, err
	}
	m.Trusted = x509.NewCertPool()
	for _, authority := range authorities {
		m.Trusted.AddCert(authority)
	}
	return m, nil
}

const certificateType = "CERTIFICATE"

func (p PEM) certificates(text string) ([]*x509.Certificate, error) {
	blocks, err := p.blocks(text)
	if err != nil {
		return nil, err
	}
	var certificates []*x509.Certificate
	for _, block := range blocks {
		if block.Type != certificateType {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d in %s is unusable (%w); replace it", len(certificates)+1, p, err)
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, fmt.Errorf("%s has no certificate; it needs a part that starts with -----BEGIN CERTIFICATE-----", p)
	}
	return certificates, nil
}

func (p PEM) privateKey(text string) (*pem.Block, error) {
	blocks, err := p.blocks(text)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(blocks, func(b *pem.Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	switch {
	case i < 0:
		return nil, fmt.Errorf(
			"%s has no private key; add the key to it, or name the key's own file in ssl.key.location", p)
	case strings.HasPrefix(blocks[i].Type, "ENCRYPTED") || blocks[i].Headers["DEK-Info"] != "":
		return nil, fmt.Errorf("the key in %s is encrypted; decrypt it with: "+
			"openssl pkey -in %s -out key.pem, and name key.pem in ssl.key.location", p, p.shellPath())
	default:
		return blocks[i], nil
	}
}

// marker finds the first and last lines of a block also where a properties file has joined its lines.
var marker = regexp.MustCompile(`\s*(-----(BEGIN|END) [A-Z0-9 ]+-----)\s*`)

func (p PEM) blocks(text string) ([]*pem.Block, error) {
	var blocks []*pem.Block
	lines := []byte(marker.ReplaceAllString(text, "\n$1\n"))
	for block, rest := pem.Decode(lines); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	// The decoder passes over a broken block, so a chain that is still being written would look whole.
	const begin = "-----BEGIN"
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	switch {
	case strings.TrimSpace(text) == "":
		return nil, fmt.Errorf("%s is empty", p)
	case strings.Count(text, begin) != len(blocks) ||
		lastLine != "" && lastLine == begin[:min(len(lastLine), len(begin))]:
		return nil, fmt.Errorf("%s has a PEM block that is cut short or damaged; write it again", p)
	case len(blocks) == 0:
		return nil, fmt.Errorf("%s is not PEM; %s", p, p.conversion(text))
	default:
		return blocks, nil
	}
}

// conversion tells how to make PEM of a Java key store.
func (p PEM) conversion(content string) string {
	const jksMagic = "\xfe\xed\xfe\xed"
	if strings.HasPrefix(content, jksMagic) {
		return "convert this JKS store with: keytool -importkeystore -srckeystore " + p.shellPath() +
			" -destkeystore store.p12 -deststoretype PKCS12 && openssl pkcs12 -in store.p12 -nodes -out store.pem"
	}
	return "convert a PKCS#12 store with: openssl pkcs12 -in " + p.shellPath() + " -nodes -out store.pem"
}

// shellPath returns the file's name as part of a command, or a word to replace if it has none that can be printed.
func (p PEM) shellPath() string {
	if p.Path == "" || strings.ContainsFunc(p.Path, unicode.IsControl) {
		return "FILE"
	}
	return words.Shell(p.Path)
}
