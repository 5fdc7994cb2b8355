package reassign

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/balance"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	// window is the most partitions that move at once. It bounds the extra disk space,
	// the work that an interruption undoes, and a request, of which Kafka takes 10,000 changes at most.
	window = 2000

	shortestPause = 20 * time.Millisecond
	longestPause  = time.Second
)

// Job is a plan and the way to carry it out.
type Job struct {
	Conn     *client.Conn
	Out      *render.Output
	Cluster  *Cluster // what the plan was made from
	Moves    []balance.Move
	Throttle int64 // bytes a second to and from each node; 0 is no limit
	ElectAll bool  // hand every partition to its preferred leader, and not only those that move
}

// After returns the cluster's partitions with the replicas and leaders that the job aims for.
func (j Job) After() []Partition {
	targets := j.targets()
	after := make([]Partition, len(j.Cluster.Partitions))
	for i, p := range j.Cluster.Partitions {
		after[i] = Partition{Partition: p.Partition, Leader: p.Leader}
		target, moves := targets[keyOf(p.Partition)]
		if moves {
			after[i].Replicas = target
		}
		if (moves || j.ElectAll) && after[i].astray() && j.Cluster.isUp(after[i].Replicas[0]) {
			after[i].Leader = after[i].Replicas[0]
		}
	}
	return after
}

func (j Job) targets() map[key][]int32 {
	targets := make(map[key][]int32, len(j.Moves))
	for _, m := range j.Moves {
		targets[keyOf(m.Partition)] = m.Target
	}
	return targets
}

// run is a job in progress.
type run struct {
	Job
	queue     []balance.Move
	awaited   map[key]bool // the moving partitions; true if this run started the move
	total     int
	downSince map[int32]time.Time
}

// Run makes the moves, waits for those that were already under way too, and
// elects preferred leaders. If it fails or ctx ends, it cancels the moves that it
// has started and that are unfinished, so that none goes on without its throttle.
func (j Job) Run(ctx context.Context) (err error) {
	r := &run{Job: j, queue: j.Moves, awaited: map[key]bool{}, downSince: map[int32]time.Time{}}
	if err := r.adopt(); err != nil {
		return err
	}
	if j.Throttle > 0 {
		limit := r.newThrottle()
		defer func() {
			if clearErr := limit.clear(context.WithoutCancel(ctx)); err == nil {
				err = clearErr
			} else if clearErr != nil {
				j.Out.Note("%v", clearErr)
			}
		}()
		if err := limit.set(ctx, j.Throttle); err != nil {
			return r.unlessInterrupted(ctx, err)
		}
	}
	if err := r.moveAll(ctx); err != nil {
		r.cancel(context.WithoutCancel(ctx))
		return r.unlessInterrupted(ctx, err)
	}
	return r.unlessInterrupted(ctx, r.elect(ctx))
}

// adopt takes on the reassignments under way, and refuses a move that could never finish.
func (r *run) adopt() error {
	targets := r.targets()
	for _, p := range r.Cluster.Partitions {
		target, isPlanned := targets[keyOf(p.Partition)]
		if p.Leader < 0 && len(without(target, p.Replicas)) > 0 {
			return fmt.Errorf("partition %d of topic %q has no leader to copy it from, so nothing was moved; "+
				"start one of its nodes (%s), or delete the topic",
				p.Number, p.Topic, render.List(p.Settled()))
		}
		if p.Moving() && !isPlanned {
			r.awaited[keyOf(p.Partition)] = false
		}
	}
	r.total = len(r.queue) + len(r.awaited)
	return nil
}

func (r *run) done() int { return r.total - len(r.queue) - len(r.awaited) }

func (r *run) unlessInterrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("interrupted after %d of %s; run the command again to finish",
			r.done(), words.Count(r.total, "move"))
	}
	return err
}

func (r *run) moveAll(ctx context.Context) error {
	bar := r.Out.NewProgressBar("partitions moved", r.total)
	defer bar.Close()
	for pause := shortestPause; r.done() < r.total; pause = min(2*pause, longestPause) {
		before := r.done()
		if err := r.advance(ctx); err != nil {
			return err
		}
		bar.Set(r.done())
		if r.done() > before {
			pause = shortestPause
		}
		if !clock.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	return nil
}

// advance fills the window, and notes which moves have ended.
func (r *run) advance(ctx context.Context) error {
	ctx, cancel := r.Conn.Bound(ctx)
	defer cancel()
	if err := r.start(ctx); err != nil {
		return err
	}
	moving, err := reassignments(ctx, r.Conn)
	if err != nil {
		return err
	}
	maps.DeleteFunc(r.awaited, func(k key, _ bool) bool { return !moving[k].Moving() })
	return r.checkNodes(ctx, moving)
}

func (r *run) start(ctx context.Context) error {
	var request kadm.AlterPartitionAssignmentsReq
	for ; len(r.queue) > 0 && len(r.awaited) < window; r.queue = r.queue[1:] {
		m := r.queue[0]
		request.Assign(m.Topic, m.Number, m.Target)
		r.awaited[keyOf(m.Partition)] = true // even if the reply is lost
	}
	replies, err := r.Conn.Admin.AlterPartitionAssignments(ctx, request)
	if err != nil {
		return r.Conn.Explain("start the moves", err)
	}
	for _, reply := range replies.Sorted() {
		// A topic that was deleted meanwhile needs no move.
		if reply.Err != nil && !errors.Is(reply.Err, kerr.UnknownTopicOrPartition) {
			return r.Conn.Explain(fmt.Sprintf("move partition %d of topic %q", reply.Partition, reply.Topic),
				admin.Refusal(reply.Err, reply.ErrMessage))
		}
	}
	return nil
}

// checkNodes gives up once a node that a move needs has been down for the length of the timeout.
func (r *run) checkNodes(ctx context.Context, moving map[key]Partition) error {
	_, nodes, err := admin.Nodes(ctx, r.Conn)
	if err != nil {
		return r.Conn.Explain("list the nodes", err)
	}
	var up []int32
	for _, node := range nodes {
		if !node.Down {
			up = append(up, node.ID)
			delete(r.downSince, node.ID)
		}
	}
	for k := range r.awaited {
		needed := without(moving[k].Adding, up)
		if sources := moving[k].Settled(); len(without(sources, up)) == len(sources) {
			needed = slices.Concat(needed, sources)
		}
		for _, id := range needed {
			if since, known := r.downSince[id]; !known {
				r.downSince[id] = time.Now()
			} else if time.Since(since) > r.Conn.Settings.Timeout {
				return render.Errorf(render.ExitUnreachable,
					"node %d is down, and partition %d of topic %q cannot move without it; "+
						"start the node, then run the command again", id, k.number, k.topic)
			}
		}
	}
	return nil
}

func (r *run) cancel(ctx context.Context) {
	ctx, cancel := r.Conn.Bound(ctx)
	defer cancel()
	var request kadm.AlterPartitionAssignmentsReq
	for k, started := range r.awaited {
		if started {
			request.CancelAssign(k.topic, k.number)
		}
	}
	replies, err := r.Conn.Admin.AlterPartitionAssignments(ctx, request)
	replies.Each(func(reply kadm.AlterPartitionAssignmentsResponse) {
		if reply.Err != nil && !errors.Is(reply.Err, kerr.NoReassignmentInProgress) &&
			!errors.Is(reply.Err, kerr.UnknownTopicOrPartition) {
			err = admin.Refusal(reply.Err, reply.ErrMessage)
		}
	})
	if err != nil {
		r.Out.Note("%v; they go on, as `partita cluster status` shows", r.Conn.Explain("cancel some moves", err))
	}
}
