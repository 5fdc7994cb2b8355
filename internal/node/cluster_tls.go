package node

import (
	"fmt"

	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/server/auth/certs"
)

// loadClusterTLS refuses a certificate that the other nodes would, since this node could then only wait for them.
func (n *Node) loadClusterTLS() error {
	settings := n.settings.Load()
	files := settings.ClusterTLS
	if settings.ClusterListen == "" || files.ChainFile == "" {
		return nil
	}
	source := certs.Source{
		Chain:   certs.PEM{Setting: "cluster.ssl.keystore.location", Path: files.ChainFile},
		Key:     certs.PEM{Setting: "cluster.ssl.key.location", Path: files.KeyFile},
		Trusted: certs.PEM{Setting: "cluster.ssl.truststore.location", Path: files.TrustedFile},
	}
	store, err := certs.Open(source, n.logger)
	if err != nil {
		return err
	}
	n.peerTLS = &peer.TLS{Material: store.Current, Names: files.NodeNames}
	if err := n.peerTLS.CheckOwn(); err != nil {
		return fmt.Errorf("%s cannot serve the cluster port: %w", source.Chain, err)
	}
	return nil
}
