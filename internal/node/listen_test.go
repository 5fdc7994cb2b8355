package node

import (
	"fmt"
	"net"
	"os"
	"testing"
)

func TestWildcardIsNeverAdvertised(t *testing.T) {
	machine, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ configured, listen, want string }{
		{"", "127.0.0.1:0", "127.0.0.1 4321"},
		{"", "[::1]:4321", "::1 4321"},
		{"", "0.0.0.0:4321", machine + " 4321"},
		{"", "[::]:0", machine + " 4321"},
		{"", ":4321", machine + " 4321"},
		{"0.0.0.0:19092", "127.0.0.1:4321", machine + " 19092"},
		{"broker.example:19092", "0.0.0.0:4321", "broker.example 19092"},
	} {
		host, port, err := advertised(c.configured, c.listen, &net.TCPAddr{Port: 4321})
		if got := fmt.Sprint(host, " ", port); err != nil || got != c.want {
			t.Errorf("%+v: got %q and %v", c, got, err)
		}
	}
}
