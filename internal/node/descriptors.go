package node

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/server/httpport"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	// fixedDescriptors covers the listeners, the databases, folder listings, the store's unfinished files and its
	// tables, and the HTTP port.
	fixedDescriptors = 32 + store.Descriptors + httpport.MaxConnections
	// maxDefaultFiles bounds the kernel's memory where the limit is in the millions.
	maxDefaultFiles = 1 << 16
	minConnections  = 8
	// peerShare is the part of the limit that is set aside for connections to other nodes, of which
	// each takes about ten.
	peerShare = 8
)

// descriptorPlan divides the process's descriptors, so that connections can never leave the store without one.
type descriptorPlan struct{ files, connections int }

func (n *Node) planDescriptors() (err error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("cannot read the limit on open files: %w", err)
	}
	usable := int(min(limit.Cur, math.MaxInt32))
	if n.settings.Load().ClusterListen != "" {
		usable -= min(usable/peerShare, 2*peer.MaxConnections)
	}
	n.descriptors, err = planDescriptors(usable, n.settings.Load().MaxOpenFiles)
	return err
}

func planDescriptors(limit, files int) (descriptorPlan, error) {
	if files == 0 {
		files = min(limit/2, maxDefaultFiles)
	}
	plan := descriptorPlan{files: files, connections: limit - files - fixedDescriptors}
	if plan.connections < minConnections {
		return plan, fmt.Errorf("a limit of %d open files leaves no room for clients beside %d data files; "+
			"raise it with ulimit -n, or lower log.max.open.files", limit, files)
	}
	return plan, nil
}
