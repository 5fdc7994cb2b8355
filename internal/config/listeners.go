package config

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/lazy"
)

// address is a host and port. The host may be empty.
type address struct {
	host string
	port uint16
}

var plainHost = lazy.Regexp(`^[\w.:%-]{0,253}$`)

func parseAddress(raw string) (address, error) {
	host, portText, err := net.SplitHostPort(raw)
	if err != nil {
		return address{}, errors.New("its address must be HOST:PORT, with an IPv6 host in brackets")
	}
	if !plainHost().MatchString(host) {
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

// isEverywhere reports whether a listener at the address takes connections on every interface.
func (a address) isEverywhere() bool { return a.host == "" || a.isWildcard() }

// listener is one item of listeners or advertised.listeners.
type listener struct {
	name string // in upper case, as names are compared without it
	address
}

var listenerForm = lazy.Regexp(`^([\w-]{1,128})://(.*)$`)

func parseListener(raw string) (listener, error) {
	parts := listenerForm().FindStringSubmatch(raw)
	if parts == nil {
		return listener{}, errors.New("it must be NAME://HOST:PORT, such as PLAINTEXT://localhost:9092")
	}
	addr, err := parseAddress(parts[2])
	return listener{strings.ToUpper(parts[1]), addr}, err
}

// Listener is one port for clients.
type Listener struct {
	Name      string // in upper case
	Listen    string // as host:port
	Advertise string // as host:port; empty derives it from Listen
	TLS       *TLS   // nil if it does not encrypt
	SASL      *SASL  // nil if it asks for no login
}

// maxListeners fits within the descriptors that a node sets aside for itself.
const maxListeners = 8

// unnamed begins a list that ListenerShorthand has made of a bare address. Nobody else spells it so.
const unnamed = "PlainText://"

// ListenerShorthand gives listeners or advertised.listeners a value that may be a bare HOST:PORT.
func ListenerShorthand(name, value, origin string) Assignment {
	if !strings.Contains(value, "://") {
		value = unnamed + value
	}
	return Assignment{name, value, origin}
}

// settleListeners finds each listener's addresses and security.
func (s *Static) settleListeners(set assigned) error {
	protocols, err := set.protocols()
	if err != nil {
		return err
	}
	listeners := set.get(listenersName)
	own, err := set.clientListeners(listeners, protocols)
	if err != nil {
		return err
	}
	if len(own) == 0 {
		return listeners.errorf("%s has no listener for clients; add one, such as PLAINTEXT://localhost:9092",
			listenersName)
	}
	for _, l := range own {
		settled, err := listenerView{set, l.name}.secure(protocols[l.name])
		if err != nil {
			return err
		}
		settled.Listen = l.String()
		s.listeners = append(s.listeners, settled)
	}
	return s.settleAdvertised(set, protocols)
}

func (s *Static) settleAdvertised(set assigned, protocols map[string]string) error {
	a := set.get(advertisedName)
	all, err := set.clientListeners(a, protocols)
	if err != nil {
		return err
	}
	for _, public := range all {
		i := s.findListener(public.name)
		// With one of each there is no doubt, unless the advertised name promises other security.
		if len(all) == 1 && len(s.listeners) == 1 &&
			(strings.HasPrefix(a.Value, unnamed) || protocols[public.name] == protocols[s.listeners[0].Name]) {
			i = 0
		}
		switch {
		case i < 0:
			return a.errorf("%s has the listener %s, which %s lacks; write NAME://HOST:PORT with one of its names",
				advertisedName, public.name, listenersName)
		case public.isWildcard() || public.port == 0:
			return a.errorf(
				"%s has %s, which no client can connect to; give the host and port at which clients reach this node",
				advertisedName, public)
		case public.host == "":
			public.host, err = os.Hostname()
			if err != nil {
				return a.errorf("%s has no host, and this machine's name is unknown (%w); give one",
					advertisedName, err)
			}
		}
		s.listeners[i].Advertise = public.String()
	}
	return nil
}

func (s *Static) findListener(name string) int {
	return slices.IndexFunc(s.listeners, func(l Listener) bool { return l.Name == name })
}

// clientListeners returns the listeners in a list that are not a controller's.
func (set assigned) clientListeners(a Assignment, protocols map[string]string) ([]listener, error) {
	var found []listener
	for _, item := range filledItems(a.Value) {
		switch l, err := parseListener(item); {
		case err != nil:
			return nil, a.errorf("%s cannot have %s: %w", a.Name, quote(strings.TrimPrefix(item, unnamed)), err)
		case set.isControllerListener(l.name):
		case protocols[l.name] == "":
			return nil, a.errorf("%[1]s has the listener %[2]s, whose protocol is unknown; add %[2]s:PLAINTEXT to "+
				"%[3]s (or SSL, SASL_PLAINTEXT or SASL_SSL), or name it in %[4]s if it is a controller's",
				a.Name, l.name, protocolMapName, controllerNamesName)
		case slices.ContainsFunc(found, func(earlier listener) bool { return earlier.name == l.name }):
			return nil, a.errorf("%s has two listeners named %s; give each a name of its own in %s",
				a.Name, l.name, protocolMapName)
		case len(found) == maxListeners:
			return nil, a.errorf("%s has more than %d listeners for clients; remove some", a.Name, maxListeners)
		default:
			found = append(found, l)
		}
	}
	return found, nil
}

// checkShorthand keeps a bare address from replacing listeners that are secured with one that is not.
func (set assigned) checkShorthand(all []Assignment) error {
	winner := set.get(listenersName)
	protocols, err := set.protocols()
	if err != nil || !strings.HasPrefix(winner.Value, unnamed) || protocols[plaintext] != plaintext {
		return err
	}
	for _, a := range all {
		if a.Name != listenersName {
			continue
		}
		displaced, _ := set.clientListeners(a, protocols) // one that is malformed secures nothing
		for _, l := range displaced {
			if protocols[l.name] != plaintext {
				return winner.errorf("an address alone would replace the %s listener of %s with one that is open to "+
					"all; put %s:// before it, or PLAINTEXT:// if you mean that",
					protocols[l.name], a.Origin, l.name)
			}
		}
	}
	return nil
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
		protocol = strings.TrimSpace(protocol)
		if !slices.Contains(securityProtocols, protocol) {
			return nil, a.errorf("%s cannot have %s: it must be NAME:PROTOCOL, with one of %s",
				a.Name, quote(item), strings.Join(securityProtocols, ", "))
		}
		protocols[strings.TrimSpace(name)] = protocol
	}
	return protocols, nil
}
