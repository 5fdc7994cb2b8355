package config

import (
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

const withClusterTLS = "cluster.ssl.keystore.location=node.pem cluster.ssl.truststore.location=ca.pem"

func TestClusterPortNeedsTLSOffLoopback(t *testing.T) {
	for _, exposed := range []string{
		"cluster.listener=:1", "cluster.listener=0.0.0.0:1", "cluster.listener=[::]:1", "cluster.listener=192.0.2.1:1",
		"cluster.listener=localhost.example.com:1", "cluster.peers=1@a:1",
		"cluster.peers=1@127.0.0.1:1 cluster.listener=:1",
	} {
		_, err := Load(Sources{Flags: flags(strings.Fields(exposed)...)})
		wantError(t, err, "--set: ", "has no TLS", "cluster.allow.plaintext=true")
		testutil.DeepEqual(t,
			brokerWith(t, strings.Fields(exposed+" cluster.allow.plaintext=TRUE")...).ClusterTLS.ChainFile, "")
		testutil.DeepEqual(t, brokerWith(t, strings.Fields(exposed+" "+withClusterTLS)...).ClusterTLS,
			ClusterTLS{ChainFile: "node.pem", TrustedFile: "ca.pem", NodeNames: []string{"partita-node"}})
	}
	for _, local := range []string{"127.0.0.1:1", "127.8.8.8:1", "[::1]:1", "localhost:1"} {
		testutil.DeepEqual(t, brokerWith(t, "cluster.peers=1@"+local).ClusterListen, local)
	}
}

func TestHalfOfClusterTLSIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"cluster.ssl.keystore.location=node.pem":                              "no authority vouches",
		"cluster.ssl.key.location=node.key":                                   "has no certificate",
		"cluster.ssl.truststore.location=ca.pem cluster.allow.plaintext=true": "has no certificate",
		withClusterTLS + " cluster.ssl.node.names=":                           "is empty",
	} {
		_, err := Load(Sources{Flags: flags(strings.Fields(settings)...)})
		wantError(t, err, "--set: ", want)
	}
}
