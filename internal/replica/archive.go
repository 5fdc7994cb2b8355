package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// Archives is what replicas need to know of the bucket.
type Archives interface {
	// Head returns how far a partition's copy there has come, without waiting for the bucket.
	Head(kafka.TopicID, kafka.Partition) (log.ArchiveHead, error)
}

var errNoArchives = errors.New("the log has offloaded records, and this node has no remote.storage.url")

// archiveHead returns that of a log's archive, with the log's own start. The archive's may lag.
func (p *awakePartition) archiveHead(l *store.Log) (log.ArchiveHead, error) {
	archives := p.topic.manager.Archives
	if archives == nil {
		return log.ArchiveHead{}, errNoArchives
	}
	local := l.Records().LocalStart() // first, since the archive has reached it by then
	head, err := archives.Head(p.id.Topic, p.index)
	if err == nil && head.End < local {
		err = log.ErrArchiveBehind
	}
	bounds, _ := l.Records().Bounds() // every use of a log that has failed reports that
	head.RaiseStart(min(bounds.Start, head.End))
	return head, err
}

// orderAdoption tells a follower that needs offloaded records to go on from the archive's end. That is below the high
// watermark of some leader, so it is in the log of this one.
func (s *subscription) orderAdoption(frame []byte, p *awakePartition, l *store.Log) ([]byte, error) {
	head, err := p.archiveHead(l)
	if err != nil {
		return frame, errors.Join(log.ErrArchive, err)
	}
	s.end()
	return (&message{Kind: kindAdopt, Handle: s.handle, Data: head.Encode()}).appendTo(frame), nil
}

func adopt(l *store.Log, order *message) error {
	head, err := log.DecodeArchiveHead(order.Data)
	if err != nil {
		return err
	}
	return l.Adopt(head, now())
}

// findTiered answers the lookups about the bucket. For a topic that is not tiered it has nothing, as in Kafka.
func (p *awakePartition) findTiered(l *store.Log, lookup Lookup) (log.Found, error) {
	if !p.topic.settings.Load().Tiered {
		return log.NotFound, nil
	}
	head, err := p.archiveHead(l)
	switch {
	case err != nil:
		return log.NotFound, errors.Join(log.ErrArchive, err)
	case head.Start == head.End:
		return log.NotFound, nil
	case lookup == LatestTiered:
		return log.Found{Offset: head.End - 1, Timestamp: kafka.NoTimestamp, Epoch: head.LastEpoch()}, nil
	}
	return p.foundAt(l.Records(), head.End), nil
}

// Loaded tells a partition's watchers that records have come from the bucket, or have failed to.
func (m *Manager) Loaded(id kafka.TopicID, index kafka.Partition) {
	if topic := m.find(id); topic != nil {
		if l := topic.layout.Load(); int(index) < l.count {
			l.at(index).notifyWatchers()
		}
	}
}

// Policy returns the settings that the topic's logs obey.
func (t *Topic) Policy() *log.Config { return &t.settings.Load().Config }

// isDoubted reports whether a leader may lack records that the bucket has. Only a leader without followers in its ISR
// can: it gains none while it is doubted, since it serves none.
func (t *Topic) isDoubted(state *metadata.Partition) bool {
	//rule:tier-doubted-leader-waits
	return len(state.ISR) == 1 && t.manager.doubts.Load().Doubted(t.manager.NodeID, t.ID)
}

// Rebuild lets change do anything to the log of a leader that is doubted, and so serves nobody. It returns
// NOT_LEADER_OR_FOLLOWER if the replica is no such leader in that epoch.
func (p *Partition) Rebuild(epoch kafka.Epoch, change func(*store.Log) error) error {
	a, l, err := p.acquireLog()
	if err != nil {
		return err
	}
	a.releaseRole()
	defer a.endScan()
	a.roleMu.Lock()
	defer a.roleMu.Unlock()
	if a.retired || a.state.Leader != p.topic.manager.NodeID || a.state.LeaderEpoch != epoch ||
		!p.topic.isDoubted(a.state) {
		return kerr.NotLeaderForPartition
	}
	// What the leader knows of its log is out of date after the change, so it takes up its role anew.
	p.mu.Lock()
	a.resign()
	p.mu.Unlock()
	err = change(l)
	p.mu.Lock()
	defer p.mu.Unlock()
	a.syncedSeen = l.SyncedEnd()
	a.maybeBecomeLeader()
	return err
}
