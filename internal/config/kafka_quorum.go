package config

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// The settings by which a Kafka node finds the rest of its cluster.
const (
	rolesName       = "process.roles"
	votersName      = "controller.quorum.voters"
	controllersName = "controller.quorum.bootstrap.servers"
	zooKeeperName   = "zookeeper.connect"
)

func kafkaQuorumRows() []*setting {
	return []*setting{
		{
			name: rolesName, kind: list, rule: anyOf("broker", "controller"),
			doc: "A Kafka node's roles. A broker that is no controller joins the voters, and a controller that is " +
				"no broker does not start.",
		},
		{
			name: votersName, kind: list, def: new(""),
			doc: "Kafka's name for cluster.peers, to which it yields. A sole voter runs as a single node.",
		},
		{
			name: controllersName, kind: list, def: new(""),
			doc: "A dynamic quorum of Kafka's. It must name this node alone, unless cluster.peers or cluster.join " +
				"is set.",
		},
	}
}

// membership is the assignments that place a node in a cluster. Any may be empty.
type membership struct{ peers, join, listener Assignment }

const usePeers = "give every broker the same --peers ID@HOST:PORT,... with a cluster port for each, or --join and " +
	"--cluster-listen to enter a running cluster"

// fromKafkaQuorum reads the cluster from Kafka's settings, for a node that has neither peers nor join.
// Settings that describe several nodes never leave one running alone: that would split the cluster unseen.
func (r *reading) fromKafkaQuorum(id int32, m membership) (membership, error) {
	roles, voters := r.set[rolesName], r.set[votersName]
	controllers, zooKeeper := r.set[controllersName], r.set[zooKeeperName]
	usesZooKeeper := roles.Value == "" && strings.TrimSpace(zooKeeper.Value) != ""
	isAnotherNode := func(address string) bool { return !r.isOwnController(address) }
	switch {
	case roles.Value == "controller":
		return m, roles.errorf("%s is controller alone, but every Partita node is a broker, and they need no other "+
			"controllers; leave this node out, and %s", rolesName, usePeers)
	case len(words(voters.Value)) > 0 && !usesZooKeeper:
		return r.fromVoters(id, m)
	case m.listener.Value != "": // with a cluster port, an empty directory never starts alone
		return m, nil
	case usesZooKeeper:
		return m, mustNotRunAlone(zooKeeper, "is set, but Partita finds no other brokers through ZooKeeper")
	case slices.ContainsFunc(words(controllers.Value), isAnotherNode):
		return m, mustNotRunAlone(controllers, "names other nodes, but a dynamic quorum does not say who founds the "+
			"cluster")
	case roles.Value == "broker":
		return m, mustNotRunAlone(roles, "is broker alone, but "+votersName+" names no cluster to join")
	default:
		return m, nil
	}
}

func mustNotRunAlone(a Assignment, cause string) error {
	return a.errorf("%s %s; %s; for a single node, remove the setting or add --set %[1]s=", a.Name, cause, usePeers)
}

func (r *reading) fromVoters(id int32, m membership) (membership, error) {
	roles, voters := r.set[rolesName], r.set[votersName]
	entries := words(voters.Value)
	ownEntry := strconv.Itoa(int(id)) + "@"
	isVoter := slices.ContainsFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, ownEntry) })
	if isVoter && len(entries) == 1 && roles.Value != "broker" {
		return m, nil // nobody will dial it, so its address and its listener's security do not matter
	}
	peers, err := parsePeers(voters)
	switch {
	case err != nil:
		return m, err
	case isVoter && roles.Value == "broker":
		return m, voters.errorf("%s lists node %d, but %s makes that a broker alone; "+
			"give this node an id of its own with --node-id", votersName, id, rolesName)
	case !isVoter && strings.Contains(roles.Value, "controller"):
		return m, voters.errorf("%s does not list this controller, whose id is %d; "+
			"give its id with --node-id, or use --join and --cluster-listen to add it to a running cluster",
			votersName, id)
	case !isVoter && m.listener.Value == "":
		return m, voters.errorf("node %d is not among the %s, and needs a cluster port to join them; "+
			"add --cluster-listen HOST:PORT; "+
			"if those are controllers alone, give every broker the same --peers ID@HOST:PORT,... instead",
			id, votersName)
	case !isVoter:
		m.join = voters
		return m, nil
	}
	m.peers = voters
	if m.listener.Value == "" {
		own := peers[slices.IndexFunc(peers, func(p Peer) bool { return p.ID == id })]
		m.listener = r.controllerPort(own.Address)
	}
	return m, nil
}

// controllerPort returns the controller listener as a cluster port, or nothing if the voter's address is better.
func (r *reading) controllerPort(voter string) Assignment {
	bound, origin, ok := r.controllerListener(listenersName)
	dialled, _ := parseAddress(voter) // parsePeers has checked it
	onlyLocal := staysOnMachine(voter) && bound.isEverywhere() && bound.port == dialled.port
	if !ok || onlyLocal { // no other machine could use a loopback address, so none need reach the port
		return Assignment{}
	}
	return Assignment{listenersName, bound.String(), origin}
}

// controllerListener finds the first of controller.listener.names in listeners or advertised.listeners.
// It looks through to weaker sources, because --listen is for clients, and replaces the whole list.
func (r *reading) controllerListener(list string) (found address, origin string, ok bool) {
	name, _, _ := strings.Cut(strings.ToUpper(r.set[controllerNamesName].Value), ",")
	for _, a := range slices.Backward(r.all) {
		if a.Name != list {
			continue
		}
		for _, item := range filledItems(a.Value) {
			if l, err := parseListener(item); err == nil && l.name == name {
				return l.address, a.Origin, true
			}
		}
	}
	return address{}, "", false
}

// isOwnController reports whether an address is plainly this node's controller listener. It looks up no name.
func (r *reading) isOwnController(raw string) bool {
	named, err := parseAddress(raw)
	if err != nil {
		return false
	}
	advertised, _, ok := r.controllerListener(advertisedName)
	if ok && strings.EqualFold(advertised.String(), named.String()) {
		return true
	}
	bound, _, ok := r.controllerListener(listenersName)
	switch {
	case !ok || bound.port != named.port:
		return false
	case bound.isEverywhere():
		host, _ := os.Hostname() // without one, it is not this node's
		return staysOnMachine(raw) || strings.EqualFold(named.host, host) || r.advertises(named.host)
	default:
		return strings.EqualFold(bound.host, named.host) || staysOnMachine(raw) && staysOnMachine(bound.String())
	}
}

// advertises reports whether a listener is advertised at a host.
func (r *reading) advertises(host string) bool {
	return slices.ContainsFunc(filledItems(r.set[advertisedName].Value), func(item string) bool {
		l, err := parseListener(item)
		return err == nil && strings.EqualFold(l.host, host)
	})
}

// securedBetweenNodes returns the assignment, if any, by which Kafka would protect the traffic between nodes.
func (set assigned) securedBetweenNodes() (a Assignment, protocol string) {
	protocols, _ := set.protocols() // settleListeners reports a bad map
	for _, name := range []string{controllerNamesName, "inter.broker.listener.name", "security.inter.broker.protocol"} {
		listener, _, _ := strings.Cut(strings.ToUpper(set[name].Value), ",")
		if protocol := protocols[listener]; protocol != "" && protocol != plaintext {
			return set[name], protocol
		}
	}
	return Assignment{}, ""
}
