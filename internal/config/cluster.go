package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// numberedName matches partita-0, kafka1 and partita-0.example.com. It leaves
// out generated names that only happen to end in a digit, such as web-7d4b9-x2k45.
var numberedName = regexp.MustCompile(`^(?:[A-Za-z][\w-]*-|[A-Za-z_]+)(\d+)(?:\.[\w.-]*)?$`)

// nodeIDIn returns the digits of a node id that is given as a name, and any other value unchanged.
func nodeIDIn(a Assignment) (string, error) {
	name := strings.TrimSpace(a.Value)
	if name == "" || !unicode.IsLetter(rune(name[0])) {
		return a.Value, nil
	}
	if name != "hostname" {
		if parts := numberedName.FindStringSubmatch(name); parts != nil {
			return parts[1], nil
		}
		return "", fmt.Errorf(
			"%s cannot be %s: it must be a number, a name that ends in one such as partita-0, or the word hostname",
			a.Name, quote(name))
	}
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("%s is hostname, but this machine's name is unknown (%w); give a number", a.Name, err)
	}
	if parts := numberedName.FindStringSubmatch(host); parts != nil {
		return parts[1], nil
	}
	return "", fmt.Errorf(
		"%s is hostname, but this machine's name %s does not end in a number as partita-0 does; give a number",
		a.Name, quote(host))
}

// settleCluster finds the other nodes, and this node's addresses among them.
func (s *Static) settleCluster(r *reading) (err error) {
	set := r.set
	m := membership{set.get(peersName), set.get(joinName), set.get(clusterListenerName)}
	if len(words(m.peers.Value+","+m.join.Value)) == 0 {
		m, err = r.fromKafkaQuorum(s.Resolve(nil, nil).NodeID, m)
		if err != nil {
			return err
		}
		s.fromVoters = m.peers.Name == votersName || m.join.Name == votersName
	}
	peers, join := m.peers, m.join
	s.peers, err = parsePeers(peers)
	if err != nil {
		return err
	}
	s.join, err = parseJoin(join)
	if err != nil {
		return err
	}
	if len(s.peers) > 0 && len(s.join) > 0 {
		return join.errorf("%s and %s are both set; keep the peers on a node that founds the cluster, "+
			"and join on one that is added later", peersName, joinName)
	}
	own, err := s.ownPeerAddress(peers)
	if err != nil {
		return err
	}
	s.clusterListen = cmp.Or(m.listener.Value, own)
	advertised := set.get(clusterAdvertisedName)
	const needsPort = "%s needs a cluster port on this node; add --cluster-listen HOST:PORT, or set " +
		clusterListenerName
	switch {
	case s.clusterListen == "" && len(s.join) > 0:
		return join.errorf(needsPort, joinName)
	case s.clusterListen == "" && advertised.Value != "":
		return advertised.errorf(needsPort, clusterAdvertisedName)
	case advertised.Value != "":
		s.clusterAdvertise, err = parseRemote(advertised.Value)
		if err != nil {
			return advertised.errorf("%s cannot be %s: %w", advertised.Name, quote(advertised.Value), err)
		}
	case own != "":
		s.clusterAdvertise = own
	case s.clusterListen != "":
		s.clusterAdvertise, err = withoutWildcard(m.listener)
	}
	return cmp.Or(err, s.checkClusterTLS(set, m))
}

// ownPeerAddress returns this node's address among the peers, or "" if there are no peers.
func (s *Static) ownPeerAddress(a Assignment) (string, error) {
	if len(s.peers) == 0 {
		return "", nil
	}
	id := s.Resolve(nil, nil).NodeID
	i := slices.IndexFunc(s.peers, func(p Peer) bool { return p.ID == id })
	if i < 0 {
		return "", a.errorf("%s does not list this node, whose id is %d; give its id with --node-id, "+
			"or use --join to add it to a running cluster", a.Name, id)
	}
	return s.peers[i].Address, nil
}

// withoutWildcard returns a listener's address, with this machine's name for "every interface".
func withoutWildcard(a Assignment) (string, error) {
	addr, err := parseAddress(a.Value)
	if err == nil && addr.isEverywhere() {
		addr.host, err = os.Hostname()
	}
	if err != nil {
		return "", a.errorf("%s gives no address for other nodes to use (%w); set %s",
			a.Name, err, clusterAdvertisedName)
	}
	return addr.String(), nil
}

func parsePeers(a Assignment) ([]Peer, error) {
	var peers []Peer
	for _, item := range words(a.Value) {
		peer, err := parsePeer(item)
		if err != nil {
			return nil, a.errorf("%s cannot have %s: %w", a.Name, quote(item), err)
		}
		for _, earlier := range peers {
			if earlier.ID == peer.ID {
				return nil, a.errorf("%s lists node %d twice; give each node one entry and an id of its own",
					a.Name, peer.ID)
			}
			if strings.EqualFold(earlier.Address, peer.Address) {
				return nil, a.errorf("%s has %s for both node %d and node %d; give each node an address of its own",
					a.Name, peer.Address, earlier.ID, peer.ID)
			}
		}
		peers = append(peers, peer)
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.ID, b.ID) })
	return peers, nil
}

func parsePeer(item string) (Peer, error) {
	idText, addrText, found := strings.Cut(item, "@")
	id, err := strconv.ParseUint(idText, 10, 31)
	if !found || err != nil {
		return Peer{}, errors.New("it must be ID@HOST:PORT with an id of 0 or more, such as 1@partita-1:9093")
	}
	addr, err := parseRemote(addrText)
	return Peer{int32(id), addr}, err
}

// parseJoin also takes the entries of a peers list, so that one can be pasted.
func parseJoin(a Assignment) ([]string, error) {
	var addresses []string
	for _, item := range words(a.Value) {
		addr, err := parseRemote(item)
		if strings.Contains(item, "@") {
			var peer Peer
			peer, err = parsePeer(item)
			addr = peer.Address
		}
		if err != nil {
			return nil, a.errorf("%s cannot have %s: %w", a.Name, quote(item), err)
		}
		if !slices.Contains(addresses, addr) {
			addresses = append(addresses, addr)
		}
	}
	return addresses, nil
}

// parseRemote returns the one spelling of an address that another node will dial.
func parseRemote(raw string) (string, error) {
	if strings.Contains(raw, "://") {
		return "", errors.New("its address must be HOST:PORT, without a protocol")
	}
	addr, err := parseAddress(raw)
	if err == nil && (addr.isEverywhere() || addr.port == 0) {
		err = errors.New("no node can connect to that; give the host and port at which the others reach it")
	}
	return addr.String(), err
}

// words splits a list at commas and white space.
func words(raw string) []string { return strings.Fields(strings.ReplaceAll(raw, ",", " ")) }

// checkTimeouts refuses a timeout that a single late heartbeat would trip.
func (s *Static) checkTimeouts(set assigned) error {
	if s.clusterListen == "" {
		return nil
	}
	heartbeat := set.get(heartbeatName).Value
	for _, name := range []string{sessionName, leaseName} {
		if timeout := set.get(name).Value; number(timeout) < 2*number(heartbeat) {
			a, _ := set.first(name, heartbeatName)
			return a.errorf("%s (%s) must be at least twice %s (%s), or healthy nodes would count as lost",
				name, timeout, heartbeatName, heartbeat)
		}
	}
	return nil
}
