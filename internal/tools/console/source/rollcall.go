package source

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// rollCallTimeout is far below the session timeout, until which the metadata lists a frozen node as up.
const rollCallTimeout = 1500 * time.Millisecond

// ErrSilent is that of a request to a node that missed the roll call.
// After an error of this type the client library turns to another broker, where any will do.
var ErrSilent = &net.OpError{Op: "dial", Net: "cluster", Err: errors.New("the node does not answer")}

// Roll is the nodes that take no part, by id.
type Roll struct {
	Down   []kafka.NodeID // as the controller says
	Silent []kafka.NodeID // it counts them as up, but they did not answer
}

// CallRoll asks every other node for a sign of life, side by side. From then on a request to one that gave none fails
// at once, so that a page waits for it only here. It must come before any other use of the source.
func (s *Source) CallRoll(ctx context.Context) Roll {
	ctx, cancel := context.WithTimeout(ctx, rollCallTimeout)
	defer cancel()
	nodes := s.relay.Image().Nodes()
	failures := make([]error, len(nodes))
	var calling sync.WaitGroup
	for i, node := range nodes {
		if !node.Fenced && node.ID != s.relay.Node {
			calling.Go(func() { _, failures[i] = s.sendOwn(ctx, int32(node.ID), kmsg.NewPtrApiVersionsRequest()) })
		}
	}
	calling.Wait()
	for i, node := range nodes {
		if node.Fenced {
			s.roll.Down = append(s.roll.Down, node.ID)
		} else if failures[i] != nil {
			s.roll.Silent = append(s.roll.Silent, node.ID)
		}
	}
	return s.roll
}

func (s *Source) dial(ctx context.Context, node kafka.NodeID) (net.Conn, error) {
	if slices.Contains(s.roll.Silent, node) {
		return nil, ErrSilent
	}
	return s.relay.Dial(ctx, s.visitor, node)
}

// running lists the nodes that the controller counts as up.
func (s *Source) running() (ids []int32) {
	for _, node := range s.relay.Image().Nodes() {
		if !node.Fenced {
			ids = append(ids, int32(node.ID))
		}
	}
	return ids
}

// Uncoordinated returns an error if some groups have no coordinator. No broker lists those, or says that it lacks them.
func (s *Source) Uncoordinated() error {
	offline := 0
	if offsets := s.relay.Image().Topic(kafka.OffsetsTopic); offsets != nil {
		for _, p := range offsets.Partitions.Placements() {
			if p.Leader == kafka.NoNode {
				offline++
			}
		}
	}
	if offline == 0 {
		return nil
	}
	return fmt.Errorf("%s has %s without a leader, and the groups that are kept there have no coordinator",
		kafka.OffsetsTopic, words.Count(offline, "partition"))
}

// NoteUncoordinated makes that a gap of a snapshot whose groups have been read.
func (s *Source) NoteUncoordinated(snapshot *admin.Snapshot) {
	err := s.Uncoordinated()
	for _, source := range []admin.Source{admin.Members, admin.Commits} {
		if _, noted := snapshot.Gaps[source]; err != nil && !noted {
			snapshot.Gaps[source] = admin.Gap{Reason: err.Error(), Partial: true, Err: kerr.CoordinatorNotAvailable}
		}
	}
}
