package replica

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// Log truncation. A follower's log may end in batches of an earlier leader that the present one never had. Two logs
// that have a batch of the same epoch at the same offset agree up to there, so it is enough to compare where epochs
// end. The leader does that when a follower subscribes, as Kafka's does on a Fetch with a last fetched epoch, and the
// follower truncates.

// divergence reports whether a subscriber has records that the leader lacks, and if so the offset to truncate to at
// most. It is given the leader's latest epoch up to the subscriber's last, where that ends, and the leader's log end.
func divergence(
	request *subscriptionRequest, epoch kafka.Epoch, epochEnd, logEnd kafka.Offset,
) (end kafka.Offset, diverged bool) {
	end = epochEnd
	//rule:kip101-truncate-at-epoch-end
	if request.LastEpoch == kafka.NoEpoch { // it is empty, wherever it starts
		end = logEnd
	}
	//rule:kip279-step-back
	lacksEpoch := epoch < request.LastEpoch
	return end, lacksEpoch || end < request.End
}

// mustTruncateFully reports whether a subscriber that has not diverged, as far as the epochs show, must still begin
// again with an empty log. The caller leads and holds p.mu.
func (p *awakePartition) mustTruncateFully(f *remoteReplica, leader log.Bounds, request *subscriptionRequest) bool {
	// The log cleaner may have taken the marker of its open transaction. It would take its producer's next marker
	// for the one that it has missed.
	if request.InTransaction && p.log.Load().Records().MayLackMarker(request.End) && !p.asLeader.inISR(f) {
		return true
	}
	// The epochs that would show whether it diverged were deleted with their records. It
	// must not keep what it has, or its producers' retries could pass for duplicates.
	return request.LastEpoch != kafka.NoEpoch && request.End <= leader.Start && !p.asLeader.vouchesFor(f)
}

// truncateAndResubscribe does what the leader has ordered. The subscription is paused, so nothing is appended
// meanwhile.
func (fs *followerState) truncateAndResubscribe(order *message) {
	if err := fs.truncate(order); err != nil {
		fs.failed(err)
	} else {
		fs.resume()
	}
}

func (fs *followerState) truncate(order *message) error {
	p, l, err := fs.acquireLog()
	if err != nil {
		return err
	}
	defer p.releaseLog()
	if order.Kind == kindAdopt {
		return p.kafkaError(adopt(l, order))
	}
	if order.Kind == kindTruncateFully {
		return p.kafkaError(l.TruncateFullyAndStartAt(order.Start, now()))
	}
	return p.kafkaError(fs.truncateToEpochEnd(l, order.LastEpoch, order.End))
}

// truncateToEpochEnd truncates the log to where the leader says that an epoch ended, or where it ended here if that is
// sooner. The next subscription then compares the epoch before, until both agree (KIP-279). The replica's own high
// watermark plays no part: it lags, and records above it may have been acknowledged (KIP-101).
func (fs *followerState) truncateToEpochEnd(l *store.Log, epoch kafka.Epoch, leaderEnd kafka.Offset) error {
	end := leaderEnd
	if epoch != kafka.NoEpoch {
		_, ownEnd := l.Records().EpochEnd(epoch)
		end = min(end, ownEnd)
	}
	p := fs.partition
	bounds, err := l.Records().Bounds()
	if err != nil {
		return err
	}
	if end < bounds.HighWatermark { // only after an election that lost records
		p.topic.manager.Logger.Warn("dropping records that were acknowledged but that the leader lacks",
			"topic", p.topic.Name, "partition", p.index, "from", end, "to", bounds.HighWatermark-1,
			"leader", fs.fetcher.leader)
	}
	if end >= bounds.End { // the epoch that it ends in has no records left, as after retention
		return l.TruncateFullyAndStartAt(0, now())
	}
	return l.Truncate(end, now())
}
