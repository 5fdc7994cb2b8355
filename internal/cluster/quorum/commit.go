package quorum

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/raft/v3"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// maxProposals bounds those that wait. The controller makes one at a time.
	maxProposals  = 256
	maxEntryBytes = 256 << 20
)

var (
	errFull = kafka.Errorf(kerr.KafkaStorageError,
		"the broker's disk is full, so the change was not made; free some space there and try again")
	errDoubtful = kafka.Errorf(kerr.RequestTimedOut,
		"the change was not confirmed in time and may still take effect; check before repeating it")
	errBusy = kafka.Errorf(kerr.ThrottlingQuotaExceeded,
		"too many changes are waiting, so this one was not made; try again")
	errTooLarge = kafka.Errorf(kerr.PolicyViolation, "the change is too large to be made at once; make it in parts")
)

// proposal is an entry that a caller on this node is waiting for. It is sent
// again until its fate is known, which is safe: of all the entries decided from
// one image only the first takes effect. For the same reason the leader sends no answer.
type proposal struct {
	id    proposalID
	basis metadata.Index
	data  []byte
	sent  attempt

	resolved chan struct{} // closed once the next two are set
	outcome  error
	index    uint64 // that must be announced before the caller hears the outcome
}

// attempt is when, and to which leader, a request last went.
type attempt struct {
	to leaderAndTerm
	at time.Time
}

// renew reports whether it is time for another attempt, and if so notes it.
func (a *attempt) renew(to leaderAndTerm, interval time.Duration) bool {
	if to.leader == raft.None || a.to == to && time.Since(a.at) < interval {
		return false
	}
	*a = attempt{to, time.Now()}
	return true
}

// Commit returns once the entry is committed and this node has announced its
// image. It works on any node. After an error whose code is REQUEST_TIMED_OUT the
// entry may yet take effect. After any other, metadata.ErrStale included, it never will.
func (q *Quorum) Commit(ctx context.Context, entry metadata.Entry) error {
	p := &proposal{id: proposalID(rand.Uint64()), basis: entry.Basis, resolved: make(chan struct{})}
	p.data = encodeProposal(p.id, entry)
	if len(p.data) > maxEntryBytes {
		return errTooLarge
	}
	// Rehearse: a committed entry that cannot be applied would stop every node, at this and every later start.
	if _, err := applyProposal(q.Image(), entry.Basis+1, p.data); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, MaxWait)
	defer cancel()
	if err := q.post(ctx, func(d *driver) { d.accept(p) }); err != nil {
		return err
	}
	if q.await(ctx, p.resolved) != nil {
		_ = q.post(q.running, func(d *driver) { delete(d.proposals, p.id) }) // a stopped driver sends nothing
		return errDoubtful
	}
	if q.awaitAnnounced(ctx, p.index) != nil {
		return errDoubtful
	}
	return p.outcome
}

// proposals all have the driver's image as their basis.
type proposals map[proposalID]*proposal

func (p *proposal) resolve(outcome error, index uint64) {
	p.outcome, p.index = outcome, index
	close(p.resolved)
}

// accept keeps a proposal for sendProposals, or resolves it at once.
func (d *driver) accept(p *proposal) {
	switch {
	case p.basis != d.state.image.Index():
		p.resolve(metadata.ErrStale, d.state.index)
	case d.writer.full:
		p.resolve(errFull, 0)
	case len(d.proposals) == maxProposals:
		p.resolve(errBusy, 0)
	default:
		d.proposals[p.id] = p
	}
}

// resolve answers every proposer once an entry has taken effect: its own, and those whom it beat.
func (ps proposals) resolve(s state, e effect) {
	if e.delta.After == nil {
		return
	}
	for id, p := range ps {
		if id == e.proposal {
			p.resolve(nil, s.index)
		} else {
			p.resolve(metadata.ErrStale, s.index)
		}
	}
	clear(ps)
}

// overtaken answers the proposers whose basis a snapshot has passed. It does not show whose entry did that.
func (ps proposals) overtaken(s state) {
	for id, p := range ps {
		if p.basis != s.image.Index() {
			p.resolve(errDoubtful, s.index)
			delete(ps, id)
		}
	}
}

func (d *driver) sendProposals() {
	if !d.leading() {
		for _, p := range d.proposals {
			if p.sent.renew(d.leaderAndTerm(), d.options.timeout()/2) {
				d.tell(p.sent.to.leader, message{kind: kindProposal, proposal: p.data})
			}
		}
		return
	}
	d.leaderState.turns.advance(time.Now())
	for member, p := range d.leaderState.forwarded {
		if d.proposeForwarded(member, p) {
			delete(d.leaderState.forwarded, member)
		}
	}
	for _, p := range d.proposals {
		if d.mayPropose(d.options.RaftID, p.basis) {
			d.propose(p.basis, p.data)
		}
	}
}

// mayPropose is false while it is another member's turn, and if the entry would lose to one that is in the log already.
func (d *driver) mayPropose(member uint64, basis metadata.Index) bool {
	return basis >= d.leaderState.nextBasis && d.leaderState.transferee == raft.None &&
		d.leaderState.turns.allows(member)
}

// propose appends an entry to a leader's log.
func (d *driver) propose(basis metadata.Index, data []byte) {
	if d.raft.Propose(data) == nil {
		d.leaderState.nextBasis = basis + 1
	}
}

// forwarded is a proposal that another member has sent to the leader.
type forwarded struct {
	basis metadata.Index
	data  []byte
}

// takeForwarded drops what it cannot use. The proposer tries again, or learns from its image that it lost.
func (d *driver) takeForwarded(member uint64, data []byte) {
	if _, entry, err := decodeProposal(data); err == nil && d.leading() {
		d.leaderState.forwarded[member] = forwarded{entry.Basis, data}
	}
}

// proposeForwarded reports whether the leader is done with a proposal, be it appended or not.
func (d *driver) proposeForwarded(member uint64, p forwarded) (done bool) {
	basis := d.state.image.Index()
	switch {
	case p.basis < max(basis, d.leaderState.nextBasis):
		return true
	case p.basis > basis: // a leader applies only what it has stored, so a follower can be ahead of it
		return false
	case !d.mayPropose(member, basis):
		return false
	}
	if _, err := applyProposal(d.state.image, basis+1, p.data); err == nil {
		d.propose(basis, p.data)
	}
	return true
}
