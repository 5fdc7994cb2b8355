package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/kafka"
)

// confirmTimeout lets a probe have its answer within the second that Kubernetes allows by default.
const confirmTimeout = 800 * time.Millisecond

// Ready says why the cluster cannot yet rely on this node as it did before the node stopped, or returns nil.
func (m *Monitor) Ready(ctx context.Context) error {
	if err := m.Store.Unfit(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	// An older image may show the node in sets that it has since left.
	if m.Controller.ReadIndex(ctx) != nil {
		return errors.New("this node cannot confirm its metadata with a majority of the voters")
	}
	members, voters := m.Quorum.Members()
	return readiness(m.Quorum.Image(), m.NodeID, members, voters)
}

func readiness(image *metadata.Image, self kafka.NodeID, members, voters []kafka.NodeID) error {
	if !image.Node(self).Active() {
		return errors.New("the controller counts this node as down or stopping")
	}
	if wanted := quorum.WantedVoters(len(members)); len(voters) < wanted && !slices.Contains(voters, self) {
		return fmt.Errorf("this node waits for its vote: the cluster has %d of %d voters", len(voters), wanted)
	}
	if c := takeCensus(image, self); c.Behind > 0 {
		return fmt.Errorf("replicas are out of sync: %d of this node's %d", c.Behind, c.Replicas)
	}
	if n := withheld(image, self); n > 0 {
		return fmt.Errorf("partitions await their comparison with the bucket: %d that this node leads", n)
	}
	return nil
}

// withheld counts the partitions that a node leads, and does not serve because it is doubted. A doubt alone leaves it
// ready: after a power loss every node has one, and an outage of the bucket would then hide them all from clients.
func withheld(image *metadata.Image, self kafka.NodeID) (count int) {
	bucket := image.Bucket()
	for topic := range image.Topics() {
		if !bucket.Doubted(self, topic.ID) {
			continue
		}
		for number := range kafka.Partition(topic.Partitions.Len()) {
			if p := topic.Partitions.PlacementAt(number); p.Leader == self && len(p.ISR) == 1 {
				count++
			}
		}
	}
	return count
}
