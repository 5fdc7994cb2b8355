package cli_test

import (
	"testing"

	"github.com/partita-log/partita/partitatest"
)

// TestGrowthScripts has three nodes, so that a group's coordinator is seldom the node that a command asks first.
func TestGrowthScripts(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Nodes(3),
		partitatest.Settings("growth.quiet.ms=200", "max.partitions=1000"))
	runScripts(t, "testdata/growth", "PARTITA_BROKERS="+cluster.Addr())
}

func TestGrowthUnderACLs(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Settings("acl.enable=true", "allow.everyone.if.no.acl.found=true"))
	runScripts(t, "testdata/growth-acls", "PARTITA_BROKERS="+cluster.Addr())
}

// It has a cluster of its own, since the growth's script gives the right to change ACLs away.
func TestSearchUnderACLs(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Settings("acl.enable=true", "allow.everyone.if.no.acl.found=true"))
	runScripts(t, "testdata/search-acls", "PARTITA_BROKERS="+cluster.Addr())
}
