package quorum

import (
	"context"
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

// Restore returns the first image of a new cluster, whose log then begins at that image's index. Of the founders it is
// told the ids and racks. If the node stops before it has stored the image, the next start calls it anew.
type Restore func(ctx context.Context, cluster kafka.UUID, founders []metadata.Node) (*metadata.Image, error)

// found begins the log of a new cluster, with one write.
func (f *formation) found(ctx context.Context, members *membership) error {
	if f.restore == nil {
		return f.log.found(members)
	}
	var nodes []metadata.Node
	for _, m := range members.members {
		rack, err := f.rackOf(ctx, m.Node)
		if err != nil {
			return fmt.Errorf("ask node %d for its rack: %w; start every founder with this release", m.Node, err)
		}
		nodes = append(nodes, metadata.Node{ID: m.Node, Rack: rack})
	}
	cluster := kafka.NewUUID()
	image, err := f.restore(ctx, cluster, nodes)
	if err != nil {
		return err
	}
	first := firstState(members)
	first.index, first.image = uint64(image.Index()), image
	return f.log.begin(directoryState{raftID: f.log.directory.raftID, cluster: cluster}, first)
}

func (f *formation) rackOf(ctx context.Context, node kafka.NodeID) (string, error) {
	if node == f.NodeID {
		return f.Rack, nil
	}
	conn, err := f.Transport.DialAddress(ctx, f.Peers[node])
	if err != nil {
		return "", err
	}
	r, err := request(ctx, conn, askRack, nil)
	if err == nil && r.kind != replyDone {
		err = errors.New("it does not know the request")
	}
	return string(r.body), err
}

// forget leaves the directory in no cluster, and with a Raft id that has never voted.
func (f *formation) forget() (err error) {
	f.RaftID, err = f.RenewRaftID()
	if err != nil {
		return err
	}
	if f.Transport != nil {
		f.Transport.Renew(f.RaftID)
	}
	f.log.directory = directoryState{raftID: f.RaftID}
	return f.log.update(func(w disk.Writer) error { return f.log.directory.put(w) })
}
