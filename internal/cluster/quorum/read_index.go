package quorum

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"

	"go.etcd.io/raft/v3"
)

// read is one question to the leader, shared by all the callers who came before it was asked.
type read struct {
	token     []byte
	sent      attempt
	confirmed chan struct{} // closed once index is set
	index     uint64
}

// reads holds the read that has been asked, and the one that gathers callers meanwhile.
type reads struct{ asked, next *read }

// ReadIndex returns once every entry that was committed before the call has been
// announced here. A majority of the voters has then confirmed the leader since the call began.
func (q *Quorum) ReadIndex(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, MaxWait)
	defer cancel()
	r, err := ask(ctx, q, func(d *driver) *read { return d.reads.join() })
	if err == nil {
		err = q.await(ctx, r.confirmed)
	}
	if err != nil {
		return err
	}
	return q.awaitAnnounced(ctx, r.index)
}

func (rs *reads) join() *read {
	if rs.next == nil {
		rs.next = &read{token: binary.BigEndian.AppendUint64(nil, rand.Uint64()), confirmed: make(chan struct{})}
	}
	return rs.next
}

func (d *driver) sendRead() {
	rs := &d.reads
	if rs.asked == nil {
		rs.asked, rs.next = rs.next, nil
	}
	if rs.asked != nil && rs.asked.sent.renew(d.leaderAndTerm(), d.options.timeout()/4) {
		d.raft.ReadIndex(rs.asked.token)
	}
}

func (rs *reads) confirm(answers []raft.ReadState) {
	for _, answer := range answers {
		if rs.asked != nil && bytes.Equal(answer.RequestCtx, rs.asked.token) {
			rs.asked.index = answer.Index
			close(rs.asked.confirmed)
			rs.asked = nil
		}
	}
}
