package store

import (
	"errors"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/log"
)

// Archives finds logs' copies in the bucket. Its methods do not wait for the bucket.
type Archives interface {
	Of(ReplicaID) log.Archive
	// End returns the offset below which a log may let go of its records, which is 0 if that is not known.
	End(ReplicaID) kafka.Offset
}

// UseArchives must come before any log is read.
func (s *Store) UseArchives(archives Archives) { s.archives = archives }

var errNoBucket = errors.New("this node has no remote.storage.url")

// noArchives stands for them on a node without a bucket.
type noArchives struct{}

func (noArchives) Of(ReplicaID) log.Archive                      { return noArchives{} }
func (noArchives) End(ReplicaID) kafka.Offset                    { return 0 }
func (noArchives) Extents(kafka.Offset) ([]log.Archived, error)  { return nil, errNoBucket }
func (noArchives) Loaded(_, _ kafka.Offset) ([]log.Piece, error) { return nil, errNoBucket }

func (noArchives) Aborts(kafka.Offset, func(log.Abort) bool) (kafka.Offset, error) {
	return 0, errNoBucket
}

func (h host) Archive() log.Archive { return h.log.store.archives.Of(h.log.id) }

// Adopt durably replaces the log with one that has offloaded the whole of an archive.
func (l *Log) Adopt(head log.ArchiveHead, now kafka.Timestamp) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.store
	l.mark(changed)
	at, err := s.commit(journal.Record{Kind: journal.Adopt, Owner: l.id.Owner(), Offset: head.End, Data: head.Encode()})
	if err != nil {
		return err
	}
	l.synced.Store(int64(head.End))
	if err := l.records.Load().Adopt(head, at, now); err != nil {
		return s.fail(err) // the journal has it, so the next start applies it
	}
	s.checkpointSoon.raise()
	return nil
}

// Sync returns once every append so far is durable.
func (s *Store) Sync() error {
	_, err := s.journal.Sync()
	return err
}

// Appended returns how many bytes of batches have been appended since the store was opened.
func (s *Store) Appended() int64 { return s.journal.Appended() }

// Expire runs retention now. It must follow Maintain.
func (s *Store) Expire() { s.expireAll(now()) }

// Offload has the logs let go of what the bucket has and local retention no longer keeps. On a full disk they let go
// of all that the bucket has. It wakes only those that have something due. It must follow Maintain.
func (s *Store) Offload() {
	s.offloading.Lock()
	defer s.offloading.Unlock()
	at, pressed := now(), s.Full()
	var due []ReplicaID
	s.slots.eachGroup(func(g *slotGroup, topic ReplicaID) {
		if policy := s.policies(topic); policy != nil && policy.Offloads() {
			due = g.choose(due, func(summary *log.Summary) bool { return summary.OffloadDue(policy, pressed, at) })
		}
	})
	slices.SortFunc(due, ReplicaID.compare)
	for _, id := range due {
		s.awaitCheckpoint()
		archivedTo := s.archives.End(id)
		if archivedTo <= s.Summary(id).Start {
			continue
		}
		s.report("local retention", s.tend(id, at, func(l *Log, policy *log.Config) error {
			if l.records.Load().Offload(policy, archivedTo, pressed, at) {
				l.mark(changed)
				s.checkpointSoon.raise()
			}
			return nil
		}))
	}
}

// Offloaded lists the topics of which some log lacks records that only the bucket has. It waits for an Offload that is
// under way, and wakes no log.
func (s *Store) Offloaded() (topics []kafka.TopicID) {
	s.offloading.Lock()
	defer s.offloading.Unlock()
	for _, id := range s.Replicas() {
		if s.Summary(id).Offloaded && !slices.Contains(topics, id.Topic) {
			topics = append(topics, id.Topic)
		}
	}
	return topics
}
