package node_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
)

// Two topics share every file, so deleting the records of one frees nothing until the other's have been moved.
func TestAFullClusterRecoversByDeletingRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var nodes []*simulated
		network := peertest.New()
		for id := range 3 {
			nodes = append(nodes,
				simulate(t, network, id, threePeers, "log.journal.bytes=1048576", "log.reserve.bytes=2097152"))
		}
		startAll(t, nodes...)
		for i, s := range nodes {
			s.files.SetFree(int64(20+i) << 20)
		}
		witness := nodes[0]
		bulk, kept := witness.createOn("bulk", 0, 1, 2), witness.createOn("kept", 1, 2, 0)
		leader := func(t topic) *simulated { return nodes[witness.partition(t).Leader] }
		acknowledged := 0
		for refusals := 0; refusals < 20; {
			if strings.HasPrefix(leader(bulk).write(bulk, strings.Repeat("b", 100<<10)), "ok") {
				acknowledged++
				leader(kept).write(kept, "k")
			} else {
				refusals++
				time.Sleep(time.Second)
			}
		}
		for id, s := range nodes { // the last has nobody to copy from, and fills up with a topic of its own
			own := witness.createOn(fmt.Sprint("own-", id), int32(id))
			for strings.HasPrefix(s.write(own, strings.Repeat("o", 100<<10)), "ok") {
				continue
			}
		}
		time.Sleep(time.Minute)
		for _, s := range nodes {
			s.wantMetrics("disk_full 1")
		}

		end := leader(bulk).lookUp(bulk, latest).Offset
		testutil.Equal(t, end >= int64(acknowledged), true)
		keptEnd := leader(kept).lookUp(kept, latest).Offset
		deletion := deleteRecordsRequest(bulk, end)
		deletion.TimeoutMillis = 30_000
		deleted := leader(bulk).ask(deletion).(*kmsg.DeleteRecordsResponse).Topics[0].Partitions[0]
		testutil.Equal(t, fmt.Sprint(verdict(deleted.ErrorCode), " ", deleted.LowWatermark), fmt.Sprint("ok ", end))
		time.Sleep(time.Minute)
		for _, s := range nodes {
			s.wantMetrics("disk_full 0")
		}
		testutil.Equal(t, len(witness.partition(bulk).ISR), 3)
		testutil.Equal(t, strings.HasPrefix(leader(bulk).write(bulk, "again"), "ok"), true)
		testutil.Equal(t, leader(kept).lookUp(kept, earliest).Offset, 0)
		testutil.Equal(t, leader(kept).lookUp(kept, latest).Offset >= keptEnd, true)
	})
}
