package access

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/config"
)

func TestCheckHost(t *testing.T) {
	handler := CheckHost([]string{"", "console.example.com"},
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for host, served := range map[string]bool{
		"127.0.0.1:9080": true, "[::1]:9080": true, "192.0.2.1": true, "localhost:1": true,
		"Console.Example.COM.:443": true,
		"":                         false, ".": false, "evil.example": false, "localhost.evil.example": false,
		"127.0.0.1.evil.example:9080": false, "x.console.example.com": false,
	} {
		request, reply := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Host = host
		handler.ServeHTTP(reply, request)
		if (reply.Code == http.StatusOK) != served {
			t.Errorf("host %q got %d", host, reply.Code)
		}
	}
}

func TestChoose(t *testing.T) {
	loopback := netip.MustParseAddr("127.0.0.1")
	own := netip.MustParseAddr("192.0.2.1")
	other := netip.MustParseAddr("192.0.2.99")
	everywhere := netip.IPv6Unspecified()
	login := &config.SASL{}
	mutual := &config.TLS{ClientAuth: tls.RequireAndVerifyClientCert}
	known := map[rune]Listener{
		'o': {config.Listener{Name: "open"}, everywhere},
		'l': {config.Listener{Name: "loopback"}, loopback},
		'a': {config.Listener{Name: "own address"}, own},
		't': {config.Listener{Name: "tls", TLS: &config.TLS{}}, everywhere},
		's': {config.Listener{Name: "sasl", SASL: login}, everywhere},
		'i': {config.Listener{Name: "inner sasl", SASL: login}, loopback},
		'm': {config.Listener{Name: "mutual", TLS: mutual}, everywhere},
		'b': {config.Listener{Name: "both", TLS: mutual, SASL: login}, everywhere},
	}
	for _, c := range []struct {
		listeners   string
		from        netip.Addr
		unencrypted bool
		want        string
		refusal     error
	}{
		{"o", other, false, "open", nil},
		{"l", loopback, false, "loopback", nil},
		{"l", other, true, "", ErrUnreachable},
		{"l", netip.Addr{}, true, "", ErrUnreachable},
		{"la", other, false, "own address", nil},
		{"t", loopback, false, "tls", nil},
		{"t", other, false, "", ErrUnencrypted},
		{"os", loopback, false, "sasl", nil},
		{"os", other, false, "", ErrUnencrypted},
		{"os", other, true, "sasl", nil},
		{"oi", other, true, "", ErrUnreachable},
		{"om", loopback, true, "", ErrCertificates},
		{"b", loopback, true, "", ErrCertificates},
		{"mi", loopback, false, "inner sasl", nil},
	} {
		var listeners []Listener
		for _, letter := range c.listeners {
			listeners = append(listeners, known[letter])
		}
		if got, err := Choose(listeners, c.from, own, c.unencrypted); got.Name != c.want || !errors.Is(err, c.refusal) {
			t.Errorf("%s from %v: got %q and %v, want %q",
				c.listeners, c.from, got.Name, err, cmp.Or(c.want, fmt.Sprint(c.refusal)))
		}
	}
}

func TestSessionsEnd(t *testing.T) {
	var s Sessions
	now := time.Now()
	want := func(token string, at time.Time, open bool) {
		t.Helper()
		if _, found := s.Find(token, at); found != open {
			t.Fatalf("the session is open: %v, want %v", found, open)
		}
	}
	bob, first := s.Open(Session{User: "bob"}, now), s.Open(Session{User: "alice"}, now)
	want("", now, false)
	want(first, now.Add(SessionLife-1), true)
	want(first, now.Add(SessionLife), false)

	var last string
	for range maxUserSessions {
		last = s.Open(Session{User: "alice"}, now)
	}
	want(first, now, false)
	want(bob, now, true) // one user's logins do not end another's
	s.Close(last)
	want(last, now, false)

	for i := range maxSessions {
		s.Open(Session{User: fmt.Sprint(i)}, now)
	}
	want(bob, now, false)
	if len(s.all) != maxSessions {
		t.Errorf("%d sessions are kept", len(s.all))
	}
}

func TestAttempts(t *testing.T) {
	var a Attempts
	now, from := time.Now(), netip.MustParseAddr("192.0.2.1")
	allowed := func(tries int, from netip.Addr, at time.Time) (n int) {
		for range tries {
			if a.Begin(from, at) {
				n++
			}
		}
		return n
	}
	if n := allowed(20, from, now); n != MaxAttempts {
		t.Errorf("%d attempts were allowed", n)
	}
	a.Forgive(from)
	if allowed(2, from, now) != 1 {
		t.Error("a right password did not give its attempt back")
	}
	others := 0
	for next := from.Next(); others < 2*maxAddresses && a.Begin(next, now); next = next.Next() {
		others++
	}
	if others != maxAddresses-1 {
		t.Errorf("%d other addresses were counted", others)
	}
	if n := allowed(20, from, now.Add(attemptWindow)); n != MaxAttempts {
		t.Errorf("%d attempts were allowed a minute later", n)
	}
}
