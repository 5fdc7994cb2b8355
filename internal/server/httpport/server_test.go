package httpport

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
)

func TestHealth(t *testing.T) {
	for _, c := range []struct {
		method, path string
		fault        error
		want         string
	}{
		{http.MethodGet, "/healthz", nil, "200 ok\n"},
		{http.MethodGet, "/healthz", errors.New("a sync failed"), "503 a sync failed\n"},
		{http.MethodGet, "/metrics", nil, "404 404 page not found\n"},
		{http.MethodGet, "/other", nil, "404 404 page not found\n"},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server := Serve(listener, Options{
			Health: func() error { return c.fault }, Logger: slog.New(slog.DiscardHandler),
		})
		if got, err := ask(c.method, "http://"+listener.Addr().String()+c.path); err != nil || got != c.want {
			t.Errorf("%s %s: got %q and %v, want %q", c.method, c.path, got, err, c.want)
		}
		if err := server.Close(); err != nil {
			t.Error(err)
		}
		if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("after Close the listener says %v", err)
		}
	}
}

func ask(method, url string) (string, error) {
	req, err := http.NewRequest(method, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprintf("%d %s", resp.StatusCode, body), err
}
