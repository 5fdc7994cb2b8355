package metadata

import (
	"net"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Endpoint is the address that a node advertises to the clients of one listener.
type Endpoint struct {
	Listener string // in upper case
	Host     string
	Port     uint16
}

// Address returns HOST:PORT.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// Endpoints has one entry for each of a node's listeners, in the order of its settings.
type Endpoints []Endpoint

// On returns the endpoint of a listener, if the node has that listener.
func (all Endpoints) On(listener string) (Endpoint, bool) {
	for _, e := range all {
		if e.Listener == listener {
			return e, true
		}
	}
	return Endpoint{}, false
}

// String spells the endpoints as advertised.listeners does.
func (all Endpoints) String() string {
	items := make([]string, len(all))
	for i, e := range all {
		items[i] = e.Listener + "://" + e.Address()
	}
	return strings.Join(items, ",")
}

func (all Endpoints) appendTo(dst []byte) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(all))
	for _, e := range all {
		dst = kbin.AppendUint16(appendText(appendText(dst, e.Listener), e.Host), e.Port)
	}
	return dst
}

func (d *decoder) endpoint() Endpoint {
	return Endpoint{Listener: d.CompactString(), Host: d.CompactString(), Port: d.Uint16()}
}
