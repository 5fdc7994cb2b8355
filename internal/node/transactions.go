package node

import "github.com/partita-log/partita/internal/coordinator/txn"

func (n *Node) newTransactions() *txn.Coordinator {
	return txn.New(txn.Options{
		NodeID: n.id, Log: txn.NewLog(n.replicas), Cluster: n.controller, Image: n.quorum.Image,
		Settings: n.settings.Load, Logger: n.logger, Peers: n.peers,
		WriteMarkers: txn.MarkerWriter{Replicas: n.replicas, Groups: n.groups}.Write,
	})
}
