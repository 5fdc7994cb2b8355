package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/keyorder"
	"github.com/partita-log/partita/internal/tools/position"
)

// TopicError is a broker's refusal to show a topic that the query names.
type TopicError struct {
	Topic string
	Err   error
}

func (e *TopicError) Error() string { return fmt.Sprintf("topic %q: %v", e.Topic, e.Err) }
func (e *TopicError) Unwrap() error { return e.Err }

// QueryError says that a query does not fit the cluster.
type QueryError string

func (e QueryError) Error() string { return string(e) }

// ErrDeleted is a part's error when its topic has gone, or another has taken its name.
var ErrDeleted = errors.New("the topic was deleted while it was being read")

// topic is one of those that a scan reads.
type topic struct {
	name    string
	id      [16]byte
	count   int32
	cursors map[int32]*cursor
	steps   keyorder.Steps
	plan    keyorder.Plan
}

// survey fixes what is to be read. The steps come last, since they judge only what was in the logs before.
func (s *scan) survey(ctx context.Context) error {
	topics, err := s.findTopics(ctx)
	if err != nil {
		return err
	}
	for _, described := range topics {
		if err := s.addTopic(described); err != nil {
			return err
		}
	}
	for topic, offsets := range s.query.Resume {
		if !slices.ContainsFunc(topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == topic }) {
			return QueryError(fmt.Sprintf("the search that stopped was of topic %q, and this one is not", topic))
		}
		if len(offsets) != len(s.topicNamed(topic).cursors) {
			return QueryError(fmt.Sprintf("the search that stopped had other partitions of %q; begin again", topic))
		}
	}
	if err := s.placeCursors(ctx); err != nil {
		return err
	}
	return s.readSteps(ctx)
}

func (s *scan) topicNamed(name string) *topic {
	at, found := slices.BinarySearchFunc(s.topics, name, func(t *topic, name string) int {
		return strings.Compare(t.name, name)
	})
	if !found {
		return nil
	}
	return s.topics[at]
}

// describe takes nil for all topics.
func (s *scan) describe(ctx context.Context, names []string) ([]kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	reply, err := request.RequestWith(ctx, s.Client)
	for isPassing(reply, err) && clock.Sleep(ctx, retryInterval) {
		reply, err = request.RequestWith(ctx, s.Client)
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(reply.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil }), nil
}

// isPassing reports an outage, or a topic that Apache Kafka is still creating.
func isPassing(reply *kmsg.MetadataResponse, err error) bool {
	if err != nil {
		_, refused := errors.AsType[*kerr.Error](err)
		return !refused
	}
	return slices.ContainsFunc(reply.Topics, func(t kmsg.MetadataResponseTopic) bool {
		return t.ErrorCode == kerr.LeaderNotAvailable.Code
	})
}

// findTopics returns them by name.
func (s *scan) findTopics(ctx context.Context) ([]kmsg.MetadataResponseTopic, error) {
	found := map[string]kmsg.MetadataResponseTopic{}
	if pattern := s.query.Pattern; pattern != nil {
		all, err := s.describe(ctx, nil)
		if err != nil {
			return nil, err
		}
		for _, t := range all {
			if !t.IsInternal && pattern.MatchString(*t.Topic) {
				found[*t.Topic] = t
			}
		}
	}
	if len(s.query.Topics) > 0 {
		named, err := s.describe(ctx, s.query.Topics)
		if err != nil {
			return nil, err
		}
		for _, t := range named {
			found[*t.Topic] = t
		}
	}
	if len(found) == 0 {
		return nil, QueryError("no topic that this user may see matches the pattern")
	}
	return slices.SortedFunc(maps.Values(found), func(a, b kmsg.MetadataResponseTopic) int {
		return strings.Compare(*a.Topic, *b.Topic)
	}), nil
}

func (s *scan) addTopic(described kmsg.MetadataResponseTopic) error {
	t := &topic{
		name: *described.Topic, id: described.TopicID, count: int32(len(described.Partitions)),
		cursors: map[int32]*cursor{},
	}
	if err := kerr.ErrorForCode(described.ErrorCode); err != nil {
		return &TopicError{t.name, err}
	}
	chosen := map[int32]bool{}
	for _, partition := range s.query.Partitions {
		if partition < 0 || partition >= t.count {
			return QueryError(fmt.Sprintf("topic %q has no partition %d; choose from %s", t.name, partition,
				words.Ranges(numbersOf(described))))
		}
		chosen[partition] = true
	}
	slices.SortFunc(described.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int {
		return cmp.Compare(a.Partition, b.Partition)
	})
	for _, p := range described.Partitions {
		_, resumed := s.query.Resume[t.name][p.Partition]
		if len(chosen) > 0 && !chosen[p.Partition] || s.query.Resume != nil && !resumed {
			continue
		}
		c := &cursor{topic: t, leader: p.Leader, Part: Part{
			Topic: t.name, Partition: p.Partition, From: kafka.NoOffset, Next: kafka.NoOffset, End: kafka.NoOffset,
		}}
		t.cursors[p.Partition] = c
		s.cursors = append(s.cursors, c)
	}
	s.topics = append(s.topics, t)
	return nil
}

func numbersOf(described kmsg.MetadataResponseTopic) (numbers []int32) {
	for _, p := range described.Partitions {
		numbers = append(numbers, p.Partition)
	}
	return numbers
}

// placeCursors gives each cursor its offsets, or an error once its leader has been awaited for long enough.
func (s *scan) placeCursors(ctx context.Context) error {
	for waiting, began := s.cursors, time.Now(); ; {
		var failed []*cursor
		for c, listed := range s.list(ctx, waiting, s.query.From) {
			if listed.err == nil {
				s.place(c, listed.Landmarks)
				continue
			}
			if given, found := s.givenOffset(c); found {
				c.Next = given
			}
			c.fail(listed.err, began, s.Patience)
			if c.Err == nil {
				failed = append(failed, c)
			}
		}
		if len(failed) == 0 || ctx.Err() != nil {
			return ctx.Err()
		}
		s.report()
		clock.Sleep(ctx, retryInterval)
		s.findLeaders(ctx, failed)
		waiting = slices.DeleteFunc(failed, func(c *cursor) bool { return c.Err != nil })
	}
}

// givenOffset returns where an earlier search has left a cursor.
func (s *scan) givenOffset(c *cursor) (kafka.Offset, bool) {
	given, found := s.query.Resume[c.Topic][c.Partition]
	if !found {
		given, found = s.query.After[c.Topic][c.Partition]
	}
	return given, found
}

var errShorter = errors.New("its log ends below the offset that was reached; it has lost records, or is a new one")

func (s *scan) place(c *cursor, marks position.Landmarks) {
	c.recover()
	c.From, c.End = s.query.From.Resolve(marks), marks.End
	switch given, found := s.givenOffset(c); {
	case given > marks.HighWatermark:
		c.From, c.Err = given, errShorter
	case found && given != kafka.NoOffset:
		c.From, c.Deleted = max(given, marks.Start), int64(max(marks.Start-given, 0))
	case !found && s.query.After != nil:
		c.From = marks.Start
	}
	if to := s.query.To; to != nil && to.Kind != position.AtTime {
		c.End = to.Resolve(marks)
	}
	if to := s.query.To; to == nil || to.Kind != position.Exact || kafka.Offset(to.N) > marks.End {
		c.Open = int64(max(marks.HighWatermark-marks.End, 0))
	}
	c.Next, c.End = c.From, max(c.End, c.From)
}

func (s *scan) readSteps(ctx context.Context) error {
	for _, t := range s.topics {
		hasRecords := slices.ContainsFunc(slices.Collect(maps.Values(t.cursors)), (*cursor).isLive)
		if s.Steps == nil || !hasRecords {
			continue
		}
		steps, err := s.Steps(ctx, t.name)
		if err != nil {
			return err
		}
		t.steps = steps
	}
	return nil
}

// findLeaders looks again at the topics of some cursors. If nobody answers, they keep the leaders that they have.
func (s *scan) findLeaders(ctx context.Context, cursors []*cursor) {
	names := map[string]bool{}
	for _, c := range cursors {
		names[c.Topic] = true
	}
	ctx, cancel := context.WithTimeout(ctx, s.attempt())
	defer cancel()
	topics, _ := s.describe(ctx, slices.Collect(maps.Keys(names)))
	for _, described := range topics {
		t := s.topicNamed(*described.Topic)
		if t == nil {
			continue
		}
		replaced := described.ErrorCode == 0 && described.TopicID != t.id
		if replaced || described.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			t.abandon(ErrDeleted)
			continue
		}
		for _, p := range described.Partitions {
			if c := t.cursors[p.Partition]; c != nil {
				c.leader = p.Leader
			}
		}
		for _, c := range t.cursors {
			if described.ErrorCode == 0 && t.isHidden(c.Partition, len(described.Partitions)) {
				c.skipDeleted(c.End)
			}
		}
	}
}

// isHidden reports a retired partition that has become empty, given how many a broker shows.
// One that lags does not show those that a growth has added either.
func (t *topic) isHidden(partition int32, shown int) bool {
	return len(t.steps) > 0 && int(partition) >= max(shown, t.steps[len(t.steps)-1].To)
}

func (t *topic) abandon(why error) {
	for _, c := range t.cursors {
		if c.Err == nil && (c.Next < c.End || c.End == kafka.NoOffset) {
			c.Err = why
		}
	}
}
