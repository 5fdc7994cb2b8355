package consumer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/consumer/share"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/position"
)

// shareRecords is how many records a member of a share group takes at once, as in Java's client.
const shareRecords = 500

// startSharing says where a new group starts, since by default that leaves it nothing to print.
func (r *run) startSharing(ctx context.Context) error {
	if err := r.conn.CheckShareGroups(ctx); err != nil {
		return err
	}
	hasRecords := func(marks position.Landmarks) bool { return marks.Start < marks.End }
	if !slices.ContainsFunc(slices.Collect(maps.Values(r.landmarks)), hasRecords) {
		return nil
	}
	// A group that cannot be read cannot be joined either, and that error says more.
	if starts, err := r.conn.StartOffsets(ctx, r.ShareGroup); err == nil && len(starts[r.Topic]) == 0 {
		r.newToTopic = !r.conn.StartsAtEarliest(ctx, r.ShareGroup)
	}
	return nil
}

// share prints as a member of a share group until the run is stopped, and then leaves the group.
func (r *run) share(running context.Context, stop context.CancelCauseFunc) error {
	member := share.NewMember(r.conn, r.reader, r.ShareGroup, r.topic)
	beating := make(chan struct{})
	go func() {
		defer close(beating)
		stop(member.Heartbeat(running, r.onShareAssigned))
	}()
	p := sharePrinter{printer: newPrinter(r), member: member}
	stop(p.print(running))
	<-beating
	if render.ExitStatusOf(outcome(running)) != render.ExitUnreachable {
		ctx, cancel := r.conn.Bound(context.WithoutCancel(running))
		defer cancel()
		member.Leave(ctx)
	}
	return cmp.Or(outcome(running), p.unaccepted)
}

func (r *run) onShareAssigned(partitions []int32) {
	r.announce("assigned", partitions)
	if r.newToTopic {
		r.newToTopic = false
		r.out.Note("share group %q is new to %s, so its share.auto.offset.reset decides where it starts, by default "+
			"at the end; for the older records, stop its members and run `%s`", r.ShareGroup, r.Topic,
			words.Command("group reset", "--to-earliest --topic="+r.Topic, r.ShareGroup))
	}
}

type sharePrinter struct {
	printer
	member *share.Member
	// unaccepted is why the last records that were printed will come again.
	unaccepted error
}

// print acquires, prints and accepts, and returns why it stopped.
func (p *sharePrinter) print(ctx context.Context) error {
	for ctx.Err() == nil {
		// Each release counts towards a record's delivery limit, so nothing is acquired that cannot be printed.
		if p.full() || outputClosed(p.out.Stdout) {
			return errFinished
		}
		if p.unaccepted != nil {
			p.out.Note("%v", p.unaccepted)
			p.unaccepted = nil
		}
		limit := int64(shareRecords)
		if p.Max > 0 {
			limit = min(limit, p.Max-p.printed)
		}
		lease, err := p.member.Acquire(ctx, int32(limit), p.Max > 0)
		if lease != nil {
			err = cmp.Or(p.deliver(ctx, lease), err)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// deliver accepts a lease's records once all their lines are written, and otherwise releases them.
func (p *sharePrinter) deliver(ctx context.Context, lease *share.Lease) error {
	lines := 0
	for _, delivery := range lease.Deliveries {
		if p.full() { // before Kafka 4.2 a leader hands out whole batches
			break
		}
		p.addFetched(ctx, delivery.Record, delivery.Count)
		p.printed++
		lines++
	}
	failure := p.flushHolding(ctx, lease)
	if failure != nil {
		lines = 0
	}
	ctx, cancel := p.conn.Bound(context.WithoutCancel(ctx))
	defer cancel()
	if err := lease.Settle(ctx, lines); lines > 0 {
		p.unaccepted = p.conn.Explain(
			fmt.Sprintf("accept the last records for share group %q, so it may get them again", p.ShareGroup), err)
	}
	return failure
}

// flushHolding keeps the locks while a slow reader holds the write up. Once the run is stopping it
// waits for writeGrace, and then leaves the write behind.
func (p *sharePrinter) flushHolding(ctx context.Context, lease *share.Lease) error {
	written := make(chan error, 1)
	go func() { written <- p.flush() }()
	for {
		select {
		case err := <-written:
			return err
		case <-time.After(lease.RenewEvery):
			lease.Renew(context.WithoutCancel(ctx)) // cutting it short would close the session's connection
		case <-ctx.Done():
			select {
			case err := <-written:
				return err
			case <-time.After(writeGrace):
				return context.Cause(ctx)
			}
		}
	}
}
