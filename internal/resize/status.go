package resize

import (
	"cmp"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/partitioner"
)

// Status is the partitions' side of a topic's growths, for an operator.
type Status struct {
	Growths []Progress // oldest first
	// Clients have written stale records since the latest growth, or place keys in no known
	// way. Those with the latest stale records come first. Nodes forget them with the growth's watch.
	Clients []ClientStatus
	Silent  []kafka.NodeID // nodes that did not answer, so their clients are missing
}

// Progress is one growth, with what its parents' leaders know.
type Progress struct {
	metadata.Growth
	Parents []FenceStatus // by parent; nil unless it is ordered
}

// FenceStatus is one parent's fence.
type FenceStatus struct {
	Growth metadata.Index
	Parent kafka.Partition
	// Offset is the commit that passes a sealed fence, and otherwise where the fence stands for now.
	Offset kafka.Offset
	Sealed bool
	Wait   Wait // empty once it is sealed
}

// Identity tells clients apart, as far as a broker can.
type Identity struct{ Principal, Host, ClientID, Software string }

// ClientStatus is a client that holds fences open, has done so, or cannot be kept in order.
type ClientStatus struct {
	Identity
	Candidates partitioner.Set // the hashes that it may be using
	LastStale  time.Time       // zero if it has written no stale record
	Promised   bool            // false for an unknown partitioner, or a client that never switched
}

// Report is one node's part of a Status.
type Report struct {
	Fences  []FenceStatus // of the parents that it leads
	Clients []ClientStatus
}

// Summarize joins the metadata and the nodes' reports.
func Summarize(topic *metadata.Topic, reports []Report) Status {
	var status Status
	for _, g := range topic.Growths {
		entry := Progress{Growth: g}
		for parent, fence := range g.Fences {
			known := FenceStatus{Growth: g.Index, Parent: kafka.Partition(parent), Offset: fence.Pass, Sealed: fence.Sealed}
			if !fence.Sealed {
				known.Wait = ForLeader
			}
			entry.Parents = append(entry.Parents, known)
		}
		status.Growths = append(status.Growths, entry)
	}
	places := map[Identity]int{}
	for _, report := range reports {
		for _, fence := range report.Fences {
			status.addFence(fence)
		}
		for _, client := range report.Clients {
			if at, seen := places[client.Identity]; seen {
				status.Clients[at].merge(client)
			} else {
				places[client.Identity], status.Clients = len(status.Clients), append(status.Clients, client)
			}
		}
	}
	slices.SortFunc(status.Clients, func(a, b ClientStatus) int {
		return cmp.Or(b.LastStale.Compare(a.LastStale), cmp.Compare(a.Host, b.Host), cmp.Compare(a.ClientID, b.ClientID))
	})
	return status
}

func (s *Status) addFence(fence FenceStatus) {
	for _, g := range s.Growths {
		if g.Index == fence.Growth && fence.Parent >= 0 && int(fence.Parent) < len(g.Parents) && !g.Parents[fence.Parent].Sealed {
			g.Parents[fence.Parent] = fence
		}
	}
}

func (c *ClientStatus) merge(other ClientStatus) {
	c.Candidates &= other.Candidates
	c.Promised = c.Promised && other.Promised && c.Candidates != 0
	if other.LastStale.After(c.LastStale) {
		c.LastStale = other.LastStale
	}
}
