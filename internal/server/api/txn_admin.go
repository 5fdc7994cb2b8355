package api

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/coordinator/txn"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// maxIDPatternBytes bounds the work of matching a pattern against every transactional id.
const maxIDPatternBytes = 1024

func (s *Server) describeTransactions(
	ctx context.Context, c *caller, req *kmsg.DescribeTransactionsRequest,
) *kmsg.DescribeTransactionsResponse {
	ctx, cancel := s.groupDeadline(ctx)
	defer cancel()
	resp, budget := kmsg.NewPtrDescribeTransactionsResponse(), maxGroupReplyBytes
	for _, id := range req.TransactionalIDs {
		var t *record.Transaction
		err := s.authorize(c, acl.Describe, acl.TransactionalID(id))
		if err == nil {
			t, err = s.Transactions.Describe(ctx, id)
		}
		if err == nil {
			err = budget.spend(t.Size())
		}
		described := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: kafka.Code(err)}
		if err == nil {
			described.State = t.State.String()
			described.ProducerID = int64(t.Producer.ID)
			described.ProducerEpoch = int16(t.Producer.Epoch)
			described.TimeoutMillis, described.StartTimestamp = int32(t.Timeout.Milliseconds()), int64(t.Started)
			for topic, numbers := range t.Partitions.ByTopic() {
				if s.hides(c, topic) {
					continue
				}
				described.Topics = append(described.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{
					Topic: topic, Partitions: numbers,
				})
			}
		}
		resp.TransactionStates = append(resp.TransactionStates, described)
	}
	return resp
}

func (s *Server) listTransactions(
	ctx context.Context, c *caller, req *kmsg.ListTransactionsRequest,
) *kmsg.ListTransactionsResponse {
	ctx, cancel := s.groupDeadline(ctx)
	defer cancel()
	resp := kmsg.NewPtrListTransactionsResponse()
	filter, err := newTransactionFilter(req)
	var all []*record.Transaction
	if err == nil {
		all, err = s.Transactions.List(ctx)
	}
	resp.ErrorCode = kafka.Code(err)
	if err != nil {
		return resp
	}
	resp.UnknownStateFilters = filter.unknownStates
	all = slices.DeleteFunc(all, func(t *record.Transaction) bool {
		return !s.may(c, acl.Describe, acl.TransactionalID(t.ID)) || filter.excludes(t)
	})
	slices.SortFunc(all, func(a, b *record.Transaction) int { return strings.Compare(a.ID, b.ID) })
	for _, t := range all {
		resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
			TransactionalID: t.ID, ProducerID: int64(t.Producer.ID), TransactionState: t.State.String(),
		})
	}
	return resp
}

// transactionFilter is what a ListTransactions asks for. An empty list admits everything.
type transactionFilter struct {
	states        []string // sorted
	unknownStates []string
	producers     []int64 // sorted
	startedBefore kafka.Timestamp
	pattern       *regexp.Regexp
}

func newTransactionFilter(req *kmsg.ListTransactionsRequest) (f transactionFilter, err error) {
	f.states = slices.Compact(slices.Sorted(slices.Values(req.StateFilters)))
	f.producers = slices.Sorted(slices.Values(req.ProducerIDFilters))
	known := kmsg.TransactionStateStrings()
	f.unknownStates = slices.DeleteFunc(slices.Clone(f.states), func(state string) bool {
		return slices.Contains(known, state)
	})
	f.startedBefore = math.MaxInt64
	if req.DurationFilterMillis >= 0 {
		f.startedBefore = kafka.TimestampOf(time.Now()) - kafka.Timestamp(req.DurationFilterMillis)
	}
	if pattern := req.TransactionalIDPattern; pattern != nil && *pattern != "" {
		if len(*pattern) > maxIDPatternBytes {
			return f, kerr.InvalidRegularExpression
		}
		f.pattern, err = regexp.Compile(*pattern)
		if err != nil {
			return f, kerr.InvalidRegularExpression
		}
		f.pattern.Longest() // so that it matches the whole id if it can
	}
	return f, nil
}

func (f *transactionFilter) excludes(t *record.Transaction) bool {
	return !admits(f.states, t.State.String()) || !admits(f.producers, int64(t.Producer.ID)) ||
		t.Started >= f.startedBefore || f.pattern != nil && f.pattern.FindString(t.ID) != t.ID
}

func admits[T string | int64](sorted []T, value T) bool {
	_, found := slices.BinarySearch(sorted, value)
	return found || len(sorted) == 0
}

// writeTxnMarkers lets an operator abort a transaction that hangs in a partition. Coordinators do not use it.
func (s *Server) writeTxnMarkers(
	ctx context.Context, c *caller, req *kmsg.WriteTxnMarkersRequest,
) *kmsg.WriteTxnMarkersResponse {
	ctx, cancel := s.groupDeadline(ctx)
	defer cancel()
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	var refusal error
	if !s.may(c, acl.ClusterAction, acl.Cluster) {
		refusal = s.authorize(c, acl.Alter, acl.Cluster)
	}
	for _, m := range req.Markers {
		var partitions []kafka.TopicPartition
		for _, topic := range m.Topics {
			partitions = appendPartitions(partitions, topic.Topic, topic.Partitions)
		}
		distinct := record.Partitions(nil).With(partitions)
		errs := s.markByHand(ctx, refusal, distinct, kafka.Marker{
			Producer: kafka.ProducerID(m.ProducerID), ProducerEpoch: kafka.ProducerEpoch(m.ProducerEpoch),
			CoordinatorEpoch: kafka.Epoch(m.CoordinatorEpoch), Commit: m.Committed,
			Bumped: m.TransactionVersion >= record.BumpingVersion,
		})
		marked := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for topic, numbers := range distinct.ByTopic() {
			results := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic}
			for i, number := range numbers {
				results.Partitions = append(results.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{
					Partition: number, ErrorCode: kafka.Code(errs[i]),
				})
			}
			marked.Topics = append(marked.Topics, results)
			errs = errs[len(numbers):]
		}
		resp.Markers = append(resp.Markers, marked)
	}
	return resp
}

// markByHand refuses to commit: that would show records which their coordinator may yet abort elsewhere.
func (s *Server) markByHand(
	ctx context.Context, refusal error, partitions record.Partitions, marker kafka.Marker,
) []error {
	if refusal == nil && (marker.Commit || marker.Producer < 0 || marker.ProducerEpoch < 0) {
		refusal = kerr.InvalidRequest
	}
	if refusal != nil {
		return slices.Repeat([]error{refusal}, len(partitions))
	}
	targets := make([]txn.Target, len(partitions))
	for i, p := range partitions {
		targets[i] = txn.Target{TopicPartition: p, LeaderEpoch: kafka.NoEpoch}
	}
	return s.Transactions.WriteTxnMarkers(ctx, marker, targets)
}
