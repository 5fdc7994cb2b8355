package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// address is a host and port. The host may be empty.
type address struct {
	host string
	port uint16
}

var plainHost = regexp.MustCompile(`^[\w.:%-]{0,253}$`)

func parseAddress(raw string) (address, error) {
	host, portText, err := net.SplitHostPort(raw)
	if err != nil {
		return address{}, errors.New("its address must be HOST:PORT, with an IPv6 host in brackets")
	}
	if !plainHost.MatchString(host) {
		return address{}, errors.New("its host must be a name or an IP address")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return address{}, errors.New("its port must be a number from 0 to 65535")
	}
	return address{host, uint16(port)}, nil
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

func (a address) isWildcard() bool {
	ip, err := netip.ParseAddr(a.host)
	return err == nil && ip.WithZone("").Unmap().IsUnspecified()
}

// listener is one item of listeners or advertised.listeners.
type listener struct {
	name string // in upper case, as names are compared without it
	address
}

var listenerForm = regexp.MustCompile(`^([\w-]+)://(.*)$`)

func parseListener(raw string) (listener, error) {
	parts := listenerForm.FindStringSubmatch(raw)
	if parts == nil {
		return listener{}, errors.New("it must be NAME://HOST:PORT, such as PLAINTEXT://localhost:9092")
	}
	addr, err := parseAddress(parts[2])
	return listener{strings.ToUpper(parts[1]), addr}, err
}

// settleListeners finds the address to listen on and the one to advertise.
func (s *Static) settleListeners(set assigned) error {
	listeners := set.get(listenersName)
	own, err := set.clientListener(listeners)
	if err != nil {
		return err
	}
	if own == nil {
		return listeners.errorf("%s has no listener for clients; add one, such as PLAINTEXT://localhost:9092", listenersName)
	}
	s.listen = own.String()

	advertised := set.get(advertisedName)
	public, err := set.clientListener(advertised)
	if err != nil || public == nil {
		return err
	}
	if public.isWildcard() || public.port == 0 {
		return advertised.errorf("%s has %s, which no client can connect to; give the host and port at which clients reach this node", advertisedName, public)
	}
	if public.host == "" {
		if public.host, err = os.Hostname(); err != nil {
			return advertised.errorf("%s has no host, and this machine's name is unknown (%w); give one", advertisedName, err)
		}
	}
	s.advertise = public.String()
	return nil
}

// clientListener returns the listener in a list that is not a controller's, or nil if there is none.
func (set assigned) clientListener(a Assignment) (*listener, error) {
	protocols, err := set.protocols()
	if err != nil {
		return nil, err
	}
	var found *listener
	for _, item := range filledItems(a.Value) {
		l, err := parseListener(item)
		if err != nil {
			return nil, a.errorf("%s cannot have %s: %w", a.Name, quote(item), err)
		}
		if set.isControllerListener(l.name) {
			continue
		}
		if err := checkPlaintext(l.name, protocols[l.name]); err != nil {
			return nil, a.errorf("%s has %w", a.Name, err)
		}
		if found != nil {
			return nil, a.errorf("%s has both %s and %s for clients, but a node serves one listener; keep one of them", a.Name, found.name, l.name)
		}
		found = &l
	}
	return found, nil
}

func (set assigned) isControllerListener(name string) bool {
	names := set[controllerNamesName].Value + "," + set["control.plane.listener.name"].Value
	return slices.Contains(items(strings.ToUpper(names)), name)
}

const plaintext = "PLAINTEXT"

var securityProtocols = []string{plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"}

// protocols maps listener names to protocols. A protocol's own name needs no
// entry, so --listen works beside a file that names its listeners otherwise.
func (set assigned) protocols() (map[string]string, error) {
	protocols := make(map[string]string)
	for _, protocol := range securityProtocols {
		protocols[protocol] = protocol
	}
	a := set[protocolMapName]
	for _, item := range filledItems(a.Value) {
		name, protocol, _ := strings.Cut(strings.ToUpper(item), ":")
		if protocol = strings.TrimSpace(protocol); !slices.Contains(securityProtocols, protocol) {
			return nil, a.errorf("%s cannot have %s: it must be NAME:PROTOCOL, with one of %s", a.Name, quote(item), strings.Join(securityProtocols, ", "))
		}
		protocols[strings.TrimSpace(name)] = protocol
	}
	return protocols, nil
}

// checkPlaintext refuses a listener that the user expects to be protected.
func checkPlaintext(name, protocol string) error {
	switch protocol {
	case plaintext:
		return nil
	case "":
		return fmt.Errorf("the listener %[1]s, whose protocol is unknown; add %[1]s:PLAINTEXT to %[2]s, or name it in %[3]s if it is a controller's",
			name, protocolMapName, controllerNamesName)
	default:
		return fmt.Errorf("the listener %s, which uses %s, but Partita serves only PLAINTEXT, without encryption or login; remove it, or make it PLAINTEXT on a network that you trust",
			name, protocol)
	}
}
