package config

import (
	"net/netip"
	"strings"
)

const (
	clusterChainName     = "cluster.ssl.keystore.location"
	clusterKeyName       = "cluster.ssl.key.location"
	clusterTrustedName   = "cluster.ssl.truststore.location"
	clusterNamesName     = "cluster.ssl.node.names"
	clusterPlaintextName = "cluster.allow.plaintext"
)

// ClusterTLS is how nodes encrypt their traffic and know each other. Without a ChainFile they do neither.
type ClusterTLS struct {
	ChainFile   string   // cluster.ssl.keystore.location
	KeyFile     string   // cluster.ssl.key.location
	TrustedFile string   // cluster.ssl.truststore.location
	NodeNames   []string // cluster.ssl.node.names
}

func clusterTLSRows() []*setting {
	return []*setting{
		{
			name: clusterChainName, kind: text,
			doc: "The PEM file with the certificate that this node shows to other nodes, " +
				"and its key unless that has a file of its own.",
			setBroker: func(b *Broker, v value) { b.ClusterTLS.ChainFile = v.text },
		},
		{
			name: clusterKeyName, kind: text,
			doc:       "The PEM file with that certificate's private key, unencrypted.",
			setBroker: func(b *Broker, v value) { b.ClusterTLS.KeyFile = v.text },
		},
		{
			name: clusterTrustedName, kind: text,
			doc:       "The PEM file with the authorities that vouch for nodes.",
			setBroker: func(b *Broker, v value) { b.ClusterTLS.TrustedFile = v.text },
		},
		{
			name: clusterNamesName, kind: list, def: new("partita-node"),
			doc:       "A certificate is a node's only if it has one of these among its DNS names.",
			setBroker: func(b *Broker, v value) { b.ClusterTLS.NodeNames = words(v.text) },
		},
		{
			name: clusterPlaintextName, kind: boolean, def: new("false"),
			doc: "Whether the cluster port may do without TLS although other machines can reach it, or Kafka's " +
				"listeners between nodes are secured.",
		},
	}
}

// checkClusterTLS refuses half of the settings, and an open port that nobody asked for.
func (s *Static) checkClusterTLS(set assigned, m membership) error {
	chain := set.get(clusterChainName)
	key := set.get(clusterKeyName)
	trusted := set.get(clusterTrustedName)
	names := set.get(clusterNamesName)
	const needsChain = "%s is set, but this node has no certificate for the cluster port; name its PEM file in " +
		clusterChainName
	switch {
	case chain.Value != "" && trusted.Value == "":
		return chain.errorf("%s is set, but no authority vouches for other nodes; name its PEM file in %s",
			chain.Name, clusterTrustedName)
	case chain.Value != "" && len(words(names.Value)) == 0:
		return names.errorf(
			"%s is empty, so no certificate would be a node's; name what the nodes' certificates carry, or remove it",
			names.Name)
	case chain.Value != "":
		return nil
	case key.Value != "":
		return key.errorf(needsChain, key.Name)
	case trusted.Value != "":
		return trusted.errorf(needsChain, trusted.Name)
	case s.clusterListen == "" || set.get(clusterPlaintextName).Value == "true":
		return nil
	}
	const remedy = "set " + clusterChainName + " and " + clusterTrustedName + " (see docs/guide/security.md), or " +
		clusterPlaintextName + "=true on a network that you trust"
	if a, protocol := set.securedBetweenNodes(); protocol != "" {
		return a.errorf("%s asks for %s between nodes, but they talk on the cluster port, which has no TLS; %s",
			a.Name, protocol, remedy)
	}
	if staysOnMachine(s.clusterListen) {
		return nil
	}
	origin := m.listener
	if origin.Value == "" {
		origin = m.peers
	}
	return origin.errorf("the cluster port %s has no TLS, so whoever can reach it could read and change all data; %s",
		quote(s.clusterListen), remedy)
}

// staysOnMachine looks up no name, because what it stands for may change before the port is bound.
func staysOnMachine(listen string) bool {
	addr, err := parseAddress(listen)
	ip, _ := netip.ParseAddr(addr.host) // the zero value is no loopback address
	return err == nil && (ip.IsLoopback() || strings.EqualFold(addr.host, "localhost"))
}
