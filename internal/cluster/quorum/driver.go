package quorum

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// electionTicks is how many ticks make an election timeout. A leader sends a heartbeat at each.
	electionTicks = 10
	// stallTimeouts is how many election timeouts a write may take before a leader hands over.
	stallTimeouts = 2
	// stuckTimeouts is the same for the announcement of an image, which may create many partitions.
	stuckTimeouts = 10
)

// driver owns the Raft state machine. All of it belongs to one goroutine.
type driver struct {
	*Quorum
	log    *raftLog
	raft   *raft.RawNode
	state  state // as of the last entry applied, which may not have been announced yet
	events chan func(*driver)
	ticker *time.Ticker // nil in a cluster of one
	fault  error        // set by an event, to end the run

	writer      writer
	contacts    map[uint64]*contact // by Raft id
	proposals   proposals
	claims      claims
	reads       reads
	election    election
	leaderState leaderState
}

// storage shows Raft the log's entries, and the driver's state as its snapshot.
type storage struct {
	*raft.MemoryStorage
	driver *driver
}

func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return s.driver.log.hardState, s.driver.state.membership.confState(), nil
}

func (s storage) Snapshot() (*raftpb.Snapshot, error) { return s.driver.state.snapshot(), nil }

func startDriver(q *Quorum, log *raftLog) (d *driver, err error) {
	d = &driver{
		Quorum: q, log: log, events: make(chan func(*driver)), contacts: map[uint64]*contact{}, proposals: proposals{},
	}
	q.driver = d
	if err := log.checkMayTakePart(q.options.RaftID); err != nil {
		return nil, err
	}
	if log.directory.cluster.IsZero() {
		if err := log.found(&membership{members: []Member{q.options.self()}}); err != nil {
			return nil, err
		}
	}
	d.state, err = log.replay(log.hardState.GetCommit())
	if err != nil {
		return nil, err
	}
	log.loaded = state{}
	d.raft, err = raft.NewRawNode(d.raftConfig())
	if err != nil {
		return nil, err
	}
	if err := d.followMembership(); err != nil {
		return nil, err
	}
	if d.state.membership.soleVoter(q.options.RaftID) {
		return d, d.leadAlone()
	}
	if log.hardState.GetTerm() == 1 {
		d.campaignSoon(raft.None) // a new cluster has no leader to wait for
	}
	return d, d.flush()
}

// self returns this node as the sole voter of a cluster.
func (o Options) self() Member {
	m := Member{Node: o.NodeID, raftID: o.RaftID, Voter: true}
	if o.Transport != nil {
		m.Address = o.Transport.Self().Address
	}
	return m
}

func (d *driver) raftConfig() *raft.Config {
	return &raft.Config{
		ID:                        d.options.RaftID,
		Storage:                   storage{d.log.cache, d},
		Applied:                   d.state.index,
		Logger:                    raftLogger{d.options.Logger},
		ElectionTick:              electionTicks,
		HeartbeatTick:             1,
		MaxSizePerMsg:             1 << 20,
		MaxCommittedSizePerReady:  16 << 20,
		MaxInflightMsgs:           64,
		MaxInflightBytes:          16 << 20,
		AsyncStorageWrites:        true,
		PreVote:                   true,
		CheckQuorum:               true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
	}
}

// leadAlone wins a sole voter's election, which commits and applies the whole log.
func (d *driver) leadAlone() error {
	if err := d.raft.Campaign(); err != nil {
		return err
	}
	for {
		if err := d.flush(); err != nil || d.established() {
			return err
		}
		if d.writer.full {
			return d.log.tooFullToStart()
		}
		if err := d.finishWrite(<-d.writer.done); err != nil {
			return err
		}
	}
}

// run handles events until the quorum is closed, or until a fault, which it returns.
func (d *driver) run() error {
	var expelled <-chan *peer.Refusal
	if d.options.Transport != nil {
		expelled = d.options.Transport.Expelled()
	}
	for d.fault == nil {
		var tick <-chan time.Time
		if d.ticker != nil {
			tick = d.ticker.C
		}
		select {
		case <-d.running.Done():
			return nil
		case event := <-d.events:
			event(d)
		case <-tick:
			d.tick()
		case <-d.election.due:
			d.campaign()
		case err := <-d.writer.done:
			d.fault = d.finishWrite(err)
		case <-d.writer.retry:
			d.writer.retry = nil
		case refusal := <-expelled:
			d.fault = expelledBy(refusal)
		}
		if d.fault == nil {
			d.fault = d.flush()
		}
	}
	return d.log.remember(d.fault)
}

func (d *driver) tick() {
	// A node that cannot write must not stand for election, since it could not lead.
	// One that is still storing a vote must not count that time against the election.
	voting := d.leaderAndTerm().leader == raft.None && d.writer.done != nil
	if d.leading() || !d.stalled() && !voting {
		d.raft.Tick()
	}
	d.reportLeaderless()
}

// flush does all that follows from the last event.
func (d *driver) flush() error {
	for {
		d.noteLeader()
		d.maintainQuorum()
		d.sendClaim()
		d.sendProposals()
		d.sendRead()
		busy := d.raft.HasReady()
		if busy {
			ready := d.raft.Ready()
			d.reads.confirm(ready.ReadStates)
			if err := d.enqueue(ready); err != nil {
				return err
			}
		}
		if finished, err := d.startWrite(); err != nil || !busy && !finished {
			return err
		}
	}
}

func (d *driver) step(messages ...*raftpb.Message) {
	for _, m := range messages {
		_ = d.raft.Step(m) // it fails only for an answer from a former member
	}
}

func (d *driver) applyAll(committed []*raftpb.Entry) error {
	for _, entry := range committed {
		if invariant.Enabled && entry.GetIndex() != d.state.index+1 {
			invariant.Violated("entry %d is applied after entry %d", entry.GetIndex(), d.state.index)
		}
		next, effect, err := d.state.apply(entry)
		if err != nil {
			return d.log.unreadable(err)
		}
		// A later snapshot that Raft has taken in has given it the members already.
		if next.membership != d.state.membership && next.index > d.writer.restored {
			for _, change := range d.state.membership.changesTo(next.membership) {
				d.raft.ApplyConfChange(change)
			}
		}
		d.proposals.resolve(next, effect)
		if err := d.advanceTo(next, effect); err != nil {
			return err
		}
	}
	return nil
}

// advanceTo moves on by one entry, or to a snapshot.
func (d *driver) advanceTo(next state, e effect) error {
	if invariant.Enabled && next.index <= d.state.index {
		invariant.Violated("the applied index goes from %d to %d", d.state.index, next.index)
	}
	if invariant.Enabled && next.index > d.log.lastIndex() {
		invariant.Violated("entry %d is applied, but the stored log ends at %d", next.index, d.log.lastIndex())
	}
	before := d.state.membership
	d.state = next
	d.announcer.add(announcement{next.index, next.image, e.delta})
	if next.membership == before {
		return nil
	}
	d.options.Logger.Info("the cluster's members changed",
		"voters", nodesOf(next.membership.voters()), "all", nodesOf(next.membership.members))
	return d.followMembership()
}

// followMembership brings the clock and the connections in line with the membership.
func (d *driver) followMembership() error {
	members, transport := d.state.membership.members, d.options.Transport
	if _, ok := d.state.membership.byRaftID(d.options.RaftID); !ok {
		return errRemoved
	}
	if transport == nil && len(members) > 1 {
		return fmt.Errorf("this node is a member of a cluster of %d nodes, but has no cluster port; "+
			"start it with --peers or --cluster-listen, as before", len(members))
	}
	if len(members) == 1 {
		d.ticker = nil
	} else if d.ticker == nil {
		d.ticker = time.NewTicker(d.options.timeout() / electionTicks)
	}
	if transport != nil {
		transport.SetMembership(d.state.membership.forTransport(d.log.directory))
		d.connectMembers()
	}
	return nil
}

func nodesOf(members []Member) (nodes []kafka.NodeID) {
	for _, m := range members {
		nodes = append(nodes, m.Node)
	}
	return nodes
}
