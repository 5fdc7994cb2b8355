//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
)

// longestLinger is the most by which a fault outlasts the first sign of it.
const longestLinger = 400 * time.Millisecond

func (r *run) anyNode() *broker.Broker { return pick(r, r.cluster.Nodes) }

func (r *run) controller() (node *broker.Broker) {
	r.await("there is a controller", func() (err error) {
		node, err = r.cluster.Controller(r.ctx)
		return err
	})
	return node
}

// victim also describes the node, because much depends on whether it is the controller.
func (r *run) victim() (*broker.Broker, string) {
	node := r.anyNode()
	if node == r.controller() {
		return node, fmt.Sprintf("node %d, the controller", node.ID)
	}
	return node, fmt.Sprint("node ", node.ID)
}

func (r *run) others(nodes ...*broker.Broker) []*broker.Broker {
	return slices.DeleteFunc(slices.Clone(r.cluster.Nodes), func(b *broker.Broker) bool {
		return slices.Contains(nodes, b)
	})
}

// awaitAll returns once a witness shows every partition as wanted.
func (r *run) awaitAll(witness *broker.Broker, what string, wanted func(partition, placement) bool) {
	r.t.Helper()
	r.await(what, func() error {
		v, err := look(r.ctx, witness)
		return errors.Join(err, v.all(wanted))
	})
}

// outlive returns once the cluster has dropped a node, and the fault has gone on a little longer.
func (r *run) outlive(node *broker.Broker) {
	r.t.Helper()
	r.awaitAll(r.others(node)[0], fmt.Sprintf("node %d is out of the in-sync sets", node.ID),
		func(p partition, at placement) bool {
			return p.topic != steadyTopic || !slices.Contains(at.ISR, node.ID)
		})
	if r.fault.lasting {
		r.await(fmt.Sprintf("writes go on without node %d", node.ID), r.load.takesWrites(partitionsOf(steadyTopic)))
	}
	r.linger()
}

func (r *run) linger() { time.Sleep(time.Duration(r.fault.random.Int64N(int64(longestLinger)))) }

func (r *run) restart() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.ctx, recoveryLimit)
	defer cancel()
	testutil.Must(r.t, r.cluster.Start(ctx))
}

// crash is kill -9. A node that had already exited must not pass for killed.
func (r *run) crash(node *broker.Broker) {
	testutil.Must(r.t, node.Crashed())
	node.Kill()
}

func (r *run) kill(node *broker.Broker) string {
	r.crash(node)
	r.outlive(node)
	r.restart()
	return fmt.Sprint("node ", node.ID)
}

// killAny is for the middle of another fault.
func (r *run) killAny() string { return ", killing " + r.kill(r.anyNode()) }

// killTwo takes a second node, which may hold records that the first has never seen.
func (r *run) killTwo() string {
	first := r.anyNode()
	second := pick(r, r.others(first))
	r.crash(first)
	r.outlive(first)
	r.crash(second)
	r.linger()
	r.restart()
	return fmt.Sprintf("node %d, then node %d", first.ID, second.ID)
}

func (r *run) killAll() string {
	r.cluster.Kill()
	r.restart()
	r.awaitAll(r.anyNode(), "every partition has a new epoch", func(p partition, at placement) bool {
		return at.LeaderEpoch > r.before.partitions[p].LeaderEpoch
	})
	return "all nodes"
}

func (r *run) terminate() string {
	node, name := r.victim()
	testutil.Must(r.t, node.Stop())
	r.outlive(node)
	r.restart()
	return name
}

func (r *run) pause() string {
	node, name := r.victim()
	testutil.Must(r.t, node.Pause())
	r.outlive(node)
	testutil.Must(r.t, node.Resume())
	return name
}

// way is which bytes a cut stops, as a node sees it.
type way string

const (
	inbound  way = "inbound"
	outbound way = "outbound"
	bothWays way = "both ways"
)

// cut returns once it has held up traffic.
func (r *run) cut(node *broker.Broker, w way, from ...*broker.Broker) {
	var links []*link
	for _, other := range from {
		if w != inbound {
			links = append(links, r.network.link(direction{node.ID, other.ID}))
		}
		if w != outbound {
			links = append(links, r.network.link(direction{other.ID, node.ID}))
		}
	}
	for _, l := range links {
		l.shut()
	}
	r.await("the cut holds up traffic", func() error {
		return unless(slices.ContainsFunc(links, (*link).bit), "it has seen none")
	})
}

func unless(ok bool, complaint string) error {
	if ok {
		return nil
	}
	return errors.New(complaint)
}

func (r *run) cutNode(w way) string {
	node, name := r.victim()
	r.cut(node, w, r.others(node)...)
	r.outlive(node)
	r.network.mend()
	return name
}

// cutPair parts a leader from one follower, while both reach everyone else.
func (r *run) cutPair(w way) string {
	p := pick(r, partitionsOf(steadyTopic))
	at := r.before.partitions[p]
	leader := r.cluster.Node(at.Leader)
	follower := r.cluster.Node(pick(r,
		slices.DeleteFunc(slices.Clone(at.Replicas), func(id int32) bool { return id == leader.ID })))
	controller := r.controller()
	r.cut(leader, w, follower)
	r.awaitAll(r.others(leader, follower)[0], "the partition feels the cut", func(q partition, now placement) bool {
		return q != p || now.LeaderEpoch > at.LeaderEpoch || !inSync(q, now)
	})
	if r.fault.lasting {
		r.await("writes go on across the cut", r.load.takesWrites(partitionsOf(steadyTopic)))
	}
	r.linger()
	r.network.mend()
	return fmt.Sprintf("node %d from node %d, %s, under controller %d", leader.ID, follower.ID, w, controller.ID)
}

// rejectNode makes a node that still serves its clients look dead to the others, and them to it.
func (r *run) rejectNode() string {
	node, name := r.victim()
	for _, other := range r.others(node) {
		r.network.reject(direction{node.ID, other.ID})
		r.network.reject(direction{other.ID, node.ID})
	}
	r.outlive(node)
	r.network.mend()
	return name
}

func (r *run) hangDisk() string {
	node, name := r.victim()
	syncs := &r.disks[node.ID].syncs
	syncs.shut()
	r.await("a sync hangs", func() error { return unless(syncs.bit(), "the node has begun none") })
	r.outlive(node)
	syncs.open()
	return name
}

func (r *run) wipeDisk() string {
	node, name := r.victim()
	identity := func() []byte {
		content, err := os.ReadFile(filepath.Join(node.DataDir, "partita.id"))
		testutil.Must(r.t, err)
		return content
	}
	old := identity()
	r.crash(node)
	testutil.Must(r.t, node.Wipe())
	if r.fault.lasting {
		r.outlive(node)
	}
	r.restart()
	testutil.Must(r.t, unless(!bytes.Equal(identity(), old), "the wiped node has its old identity"))
	return name
}

// reassign gives every partition of the moving topics other replicas, in a random number and order.
func (r *run) reassign(meanwhile func() string) string {
	targets := map[int32][]int32{}
	for _, p := range partitionsOf(movingTopic) {
		for targets[p.number] == nil || slices.Equal(targets[p.number], r.before.partitions[p].Replicas) {
			nodes := len(r.cluster.Nodes)
			targets[p.number] = nil
			for _, i := range r.fault.random.Perm(nodes)[:2+r.fault.random.IntN(nodes-1)] {
				targets[p.number] = append(targets[p.number], r.cluster.Nodes[i].ID)
			}
		}
	}
	r.await("the reassignment is accepted", func() error {
		results, err := r.admin.AlterPartitionAssignments(r.ctx, kadm.AlterPartitionAssignmentsReq{
			movingTopic: targets, movingLedger: targets,
		})
		return errors.Join(err, results.Error())
	})
	also := meanwhile()
	r.awaitAll(r.anyNode(), fmt.Sprint("the replicas are ", targets, " and the first of each leads"),
		func(p partition, at placement) bool {
			return p.topic != movingTopic && p.topic != movingLedger ||
				slices.Equal(at.Replicas, targets[p.number]) && ledByFirst(p, at)
		})
	return fmt.Sprint("to ", targets, also)
}
