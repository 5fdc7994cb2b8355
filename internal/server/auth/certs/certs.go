// Package certs loads certificates and keys from PEM, and follows their files as they are renewed.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// checkInterval is how long what the files held is taken to be current.
	checkInterval = time.Second
	maxFileBytes  = 4 << 20
)

// PEM is one input: a file, or else the text itself. With neither it is absent.
type PEM struct {
	Setting    string // where the user named it, for messages
	Path, Text string
}

func (p PEM) absent() bool { return p.Path == "" && p.Text == "" }

func (p PEM) String() string {
	if p.Path == "" {
		return p.Setting
	}
	return fmt.Sprintf("%s %q", p.Setting, p.Path)
}

func (p PEM) read() (string, error) {
	if p.Path == "" {
		return p.Text, nil
	}
	var content []byte
	file, err := os.Open(p.Path)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read %s: %w", p, failed.Err)
	}
	if len(content) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than %d bytes, so it is hardly a PEM file", p, maxFileBytes)
	}
	return string(content), err
}

// Source says where a Store's material comes from.
type Source struct {
	Chain   PEM // this side's certificate, then those of its issuers
	Key     PEM // if absent, the key is in Chain
	Trusted PEM // the authorities that vouch for the other side; may be absent
}

// texts is what a Source's inputs held at one time.
type texts struct{ chain, key, trusted string }

func (s Source) read() (t texts, err error) {
	t.chain, err = s.Chain.read()
	if err != nil {
		return t, err
	}
	t.key, err = s.Key.read()
	if err != nil {
		return t, err
	}
	t.trusted, err = s.Trusted.read()
	return t, err
}

// Material is what a handshake needs. It is immutable.
type Material struct {
	Certificate tls.Certificate // with its Leaf
	Trusted     *x509.CertPool  // nil if the source names no authorities
}

// Store holds the last good material of a Source. It owns no goroutine, so it needs no closing.
type Store struct {
	source  Source
	logger  *slog.Logger
	current atomic.Pointer[Material]

	checking sync.Mutex // guards the rest
	checked  time.Time
	loaded   texts
	reported string // the fault that was last logged, until the files are good again
}

// Open loads the source. Its error names the setting and the file at fault.
func Open(source Source, logger *slog.Logger) (*Store, error) {
	s := &Store{source: source, logger: logger, checked: time.Now()}
	if err := s.load(); err != nil {
		return nil, err
	}
	return s, nil
}

// Current returns the material for one handshake, and the same pointer until the files
// change. Files that are bad or half written are logged once, and change nothing.
func (s *Store) Current() *Material {
	if s.checking.TryLock() { // a slow disk holds up one handshake, not all
		defer s.checking.Unlock()
		if time.Since(s.checked) >= checkInterval {
			s.reload()
			s.checked = time.Now()
		}
	}
	return s.current.Load()
}

func (s *Store) reload() {
	switch err := s.load(); {
	case err == nil:
		s.reported = ""
	case err.Error() != s.reported:
		s.reported = err.Error()
		s.logger.Error("cannot reload TLS files, so the earlier ones stay in use", "error", err)
	}
}

// load compares contents, because a renewal need not change a file's size or time.
func (s *Store) load() error {
	now, err := s.source.read()
	first := s.current.Load() == nil
	if err != nil || now == s.loaded && !first {
		return err
	}
	material, err := s.source.parse(now)
	if err != nil {
		return err
	}
	leaf := material.Certificate.Leaf
	if !first {
		s.logger.Info("reloaded TLS files", "from", s.source.Chain.String(), "expires", leaf.NotAfter)
	}
	if time.Now().After(leaf.NotAfter) {
		s.logger.Warn("a certificate has expired, so handshakes will fail; renew it",
			"from", s.source.Chain.String(), "expired", leaf.NotAfter)
	}
	s.loaded = now
	s.current.Store(material)
	return nil
}
