package txn

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

// workTimeout bounds a request to add or verify partitions, and one attempt at a marker.
// It is below peer.PipelineTimeout.
const workTimeout = 4 * time.Second

// addPartitionsRequest is a partition leader's question to a coordinator.
type addPartitionsRequest struct {
	index      metadata.Index // of the leader's metadata
	id         string
	client     record.Producer
	partitions []kafka.TopicPartition
	verifyOnly bool
}

// AddOrVerifyPartitions adds partitions to a producer's open transaction, or with verifyOnly checks that
// they are in it, on whichever node coordinates the id. It returns an error or nil for each
// partition: kerr.TransactionAbortable for one that is not in it, and kerr.CoordinatorNotAvailable
// for any passing trouble.
func (c *Coordinator) AddOrVerifyPartitions(
	ctx context.Context,
	id string,
	producer kafka.ProducerID,
	epoch kafka.ProducerEpoch,
	partitions []kafka.TopicPartition,
	verifyOnly bool,
) []error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	image := c.options.Image()
	req := addPartitionsRequest{image.Index(), id, record.Producer{ID: producer, Epoch: epoch}, partitions, verifyOnly}
	switch at := statePartition(image, id); {
	case id == "":
		return req.all(errNoID)
	case at == nil:
		return req.all(kerr.CoordinatorNotAvailable)
	default:
		errs, err := c.call(ctx, at.Leader, peerRequest{kind: kindAddPartitions, addPartitions: req}, len(partitions))
		if err != nil {
			return req.all(kerr.CoordinatorNotAvailable)
		}
		return errs
	}
}

// addOrVerify is the coordinator's side. It first learns all that the leader knows, so a
// partition that it cannot find when it writes the markers has been deleted, and is not new.
func (c *Coordinator) addOrVerify(ctx context.Context, req addPartitionsRequest) []error {
	if c.options.Image().Index() < req.index && c.options.Cluster.ReadIndex(ctx) != nil {
		return req.all(kerr.CoordinatorNotAvailable)
	}
	before := c.options.Image()
	var inTransaction record.Partitions
	var err error
	if req.verifyOnly {
		inTransaction, err = c.VerifyPartitions(ctx, req.id, req.client)
	} else {
		err = c.AddPartitionsToTxn(ctx, req.id, req.client, req.partitions)
		if err == nil {
			return req.all(nil) // if this node has been deposed, the producer's epoch still guards the write
		}
	}
	//rule:kip890-deposed-confirms-nothing
	if !c.stillCoordinates(ctx, req.id, before) {
		return req.all(kerr.CoordinatorNotAvailable)
	}
	errs := req.all(err)
	for i, p := range req.partitions {
		if err == nil && !inTransaction.Has(p) {
			errs[i] = kerr.TransactionAbortable
		}
	}
	return errs
}

// stillCoordinates confirms an answer that no append has vouched for. The leader and this node may both be
// unaware of a successor, who has ended the transaction: the write would then begin one that nobody ends.
func (c *Coordinator) stillCoordinates(ctx context.Context, id string, before *metadata.Image) bool {
	if c.options.Cluster.ReadIndex(ctx) != nil {
		return false
	}
	then, now := statePartition(before, id), statePartition(c.options.Image(), id)
	return then != nil && now != nil && now.Leader == c.options.NodeID && now.LeaderEpoch == then.LeaderEpoch
}

// statePartition returns the partition that holds an id, or nil if its topic does not exist yet.
func statePartition(image *metadata.Image, id string) *metadata.Partition {
	topic := image.Topic(kafka.TransactionsTopic)
	if topic == nil {
		return nil
	}
	return new(topic.Partitions.At(coordinator.PartitionFor(id, topic.Partitions.Len())))
}

// all gives every partition one result.
// The client is not talking to the coordinator, so it must not go looking for another.
func (req *addPartitionsRequest) all(err error) []error {
	if errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = kerr.CoordinatorNotAvailable
	}
	return slices.Repeat([]error{err}, len(req.partitions))
}
