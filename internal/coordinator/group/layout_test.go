package group_test

import (
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/coordinator/group/grouptest"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// lastGroupRecord returns the latest record of a group's own, its value's version, and whether any record has a header.
func (n *node) lastGroupRecord(id string) (last record.Group, version byte, headers bool) {
	n.t.Helper()
	synctest.Wait()
	err := n.log.Load(n.t.Context(), group.PartitionFor(id, 2), 0, func(raw group.Record) error {
		entry, err := record.Decode(raw)
		if own, ok := entry.(record.Group); ok {
			last, version = own, raw.Value[1]
		}
		headers = headers || len(raw.Headers) > 0
		return err
	})
	if err != nil {
		n.t.Fatal(err)
	}
	return last, version, headers
}

func TestKafkasLayoutWaitsForTheLastNode(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		register := func(id kafka.NodeID, level metadata.Level) {
			n.change(metadata.RegisterBroker{Node: metadata.Node{ID: id, Level: level}})
		}
		register(otherNode, metadata.SecondLevel-1)
		register(thisNode, metadata.SecondLevel)
		if err := n.commit(outsider("g"), 5); err != nil {
			t.Fatal(err)
		}
		before, version, headers := n.lastGroupRecord("g")
		if version != 4 || headers || len(before.Value.FirstUse) != 1 {
			t.Fatalf("beside an old node, stored %+v in version %d, with headers: %t",
				before.Value, version, headers)
		}

		register(otherNode, metadata.SecondLevel)
		if after, version, _ := n.lastGroupRecord("g"); version != 3 || !reflect.DeepEqual(after, before) {
			t.Fatalf("after the upgrade, the idle group is %+v in version %d", after.Value, version)
		}

		records := n.log.Len()
		n.crash(grouptest.Faults{})
		n.wantOffset("g", 5)
		synctest.Wait()
		if n.log.Len() != records {
			t.Errorf("the next coordinator added %d records", n.log.Len()-records)
		}
	})
}
