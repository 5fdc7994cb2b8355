package quorum

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// Status is the group as its leader sees it.
type Status struct {
	Leader    kafka.NodeID
	Term      uint64
	Committed metadata.Index
	Members   []ReplicaState // in the order of their ids
}

// ReplicaState is how far a member has followed the leader.
type ReplicaState struct {
	Member
	Stored   metadata.Index  // the last entry that it has confirmed to this leader; 0 if none
	Heard    kafka.Timestamp // by the leader's clock; kafka.NoTimestamp if never
	CaughtUp kafka.Timestamp // when it was last heard from while it had all that was committed
}

// Status asks the leader.
func (q *Quorum) Status(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, MaxWait)
	defer cancel()
	encoded, err := q.askLeader(ctx, askStatus, nil)
	if err != nil {
		return Status{}, err
	}
	return decodeStatus(encoded)
}

func (d *driver) status() reply {
	if !d.established() {
		return later("")
	}
	body := kbin.AppendInt32(nil, int32(d.options.NodeID))
	body = kbin.AppendInt64(kbin.AppendInt64(body, int64(d.leaderState.term)), int64(d.raft.BasicStatus().GetCommit()))
	body = kbin.AppendBytes(body, d.state.membership.encode())
	matched := d.matched()
	for _, m := range d.state.membership.members {
		heard, caughtUp := time.Now(), time.Now()
		if c := d.contacts[m.raftID]; c != nil {
			heard, caughtUp = c.heard, c.caughtUp
		}
		body = appendTime(appendTime(kbin.AppendInt64(body, int64(matched[m.raftID])), heard), caughtUp)
	}
	return reply{replyDone, body}
}

func appendTime(dst []byte, t time.Time) []byte {
	if t.IsZero() {
		return kbin.AppendInt64(dst, int64(kafka.NoTimestamp))
	}
	return kbin.AppendInt64(dst, t.UnixMilli())
}

func decodeStatus(encoded []byte) (Status, error) {
	in := kbin.Reader{Src: encoded}
	s := Status{Leader: kafka.NodeID(in.Int32()), Term: uint64(in.Int64()), Committed: metadata.Index(in.Int64())}
	r, err := decodeMembership(in.Bytes())
	if err != nil {
		return Status{}, err
	}
	for _, m := range r.members {
		s.Members = append(s.Members, ReplicaState{
			m, metadata.Index(in.Int64()), kafka.Timestamp(in.Int64()), kafka.Timestamp(in.Int64()),
		})
	}
	return s, in.Complete()
}
