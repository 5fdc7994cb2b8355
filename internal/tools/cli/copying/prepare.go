package copying

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// lookUp reports false for a topic that does not exist.
func (t *topic) lookUp(ctx context.Context) (bool, error) {
	ctx, cancel := t.conn.Bound(ctx)
	defer cancel()
	detail, err := t.conn.Topic(ctx, t.name)
	if errors.Is(err, client.ErrNoTopic) {
		return false, nil
	}
	t.set(detail)
	return err == nil, err
}

// inspect refuses what it can before anything is changed or waited for. It chooses the layout of a copy that has none.
func (a *attempt) inspect(ctx context.Context) (l layout, err error) {
	if exists, err := a.source.lookUp(ctx); !exists {
		return l, cmp.Or(err, client.NoTopic(a.Source))
	}
	if err := a.checkGroups(ctx); err != nil {
		return l, err
	}
	if _, err := a.findState(ctx); err != nil || a.state != nil {
		return l, err
	}
	steps, err := a.history.Steps(ctx, a.Source)
	if err != nil {
		return l, err
	}
	starts, err := a.source.starts(ctx)
	if err != nil {
		return l, err
	}
	ends, err := a.source.stableEnds(ctx)
	if err != nil {
		return l, err
	}
	samples, err := a.source.sample(ctx, starts, ends)
	if err != nil {
		return l, err
	}
	l.Spread = a.source.count()%a.Partitions != 0
	err = a.chooseHash(&l, samples, orderedCounts(steps, a.source.count()))
	return l, err
}

// findState sets the state to the checkpoint of an earlier run, or to nil if the target is missing or empty without
// one. It returns the target's ends, or nil.
func (a *attempt) findState(ctx context.Context) (ends offsets, err error) {
	a.state = nil
	exists, err := a.target.lookUp(ctx)
	if err != nil {
		return nil, err
	}
	if exists && a.target.count() != a.Partitions {
		return nil, render.Invalid("topic %q already exists, with %d partitions; give that count, or another name",
			a.Target, a.target.count())
	}
	if exists {
		ends, err = a.target.ends(ctx)
		if err != nil {
			return nil, err
		}
	}
	// After the ends, so that it covers them even while another run is writing.
	stored, err := a.ledger.load(ctx)
	if !exists || err != nil {
		return nil, err
	}
	written := slices.IndexFunc(ends, func(end kafka.Offset) bool { return end > 0 })
	ours := stored != nil && stored.Source == a.Source && stored.Partitions == a.Partitions &&
		stored.SourceID == kafka.TopicID(a.source.id).String() && stored.TargetID == kafka.TopicID(a.target.id).String()
	switch {
	case !ours && written >= 0:
		return nil, foreign(a.Target, written)
	case !ours, written < 0 && a.target.id == [16]byte{}: // without ids, it may have been deleted and created again
		return ends, nil
	case a.Hash != nil && stored.Layout.Hash != nil && *a.Hash != *stored.Layout.Hash:
		return nil, render.Invalid("the copy to topic %q has placed keys by %s; leave out --hash, or delete the topic",
			a.Target, stored.Layout.Hash)
	case !a.ledger.hasSource():
		return nil, render.Invalid("the commits of group %q on topic %q have been reset or deleted, so the copy "+
			"cannot tell how far it is; delete topic %q, and begin again", a.ledger.group, a.Source, a.Target)
	}
	a.state = stored
	return ends, nil
}

// open follows the lock. It makes the target and the first checkpoint if there are none, and returns the target's ends.
func (a *attempt) open(ctx context.Context, chosen layout) (offsets, error) {
	ends, err := a.findState(ctx)
	if err != nil {
		return nil, err
	}
	if ends == nil {
		if err := a.create(ctx); err != nil {
			return nil, err
		}
		ends = make(offsets, a.Partitions)
	}
	a.settings, err = a.target.settings(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.checkSettings(); err != nil {
		return nil, err
	}
	if a.state == nil {
		err = a.begin(ctx, chosen, ends)
	} else {
		a.result.Resumed = a.result.Resumed || !a.result.Created
		err = a.checkEnds(ends)
	}
	if err != nil {
		return nil, err
	}
	return ends, a.loosen(ctx, whileWritten)
}

func (a *attempt) create(ctx context.Context) error {
	ctx, cancel := a.Conn.Bound(ctx)
	defer cancel()
	original, err := a.source.settings(ctx)
	if err != nil {
		return err
	}
	wanted, values := original.forTarget(a.source.count(), a.Partitions), map[string]*string{}
	if _, given := a.Settings[retentionBytes]; !given && wanted[retentionBytes] != original.own[retentionBytes] {
		a.Out.Note("%s gets %s=%s, so that its fewer partitions keep as much between them",
			a.Target, retentionBytes, wanted[retentionBytes])
	}
	maps.Copy(wanted, a.Settings)
	for name, value := range wanted {
		values[name] = &value
	}
	replicas := len(a.source.detail.Load().Partitions[0].Replicas)
	reply, err := a.Conn.Admin.CreateTopic(ctx, int32(a.Partitions), int16(replicas), values, a.Target)
	if err != nil {
		return a.Conn.Explain(fmt.Sprintf("create topic %q", a.Target), admin.Refusal(err, reply.ErrMessage))
	}
	a.result.Created = true
	detail, err := a.Conn.AwaitTopic(ctx, a.Target)
	if err != nil {
		return err
	}
	a.target.set(detail)
	_, err = a.target.ends(ctx) // which every leader must know the topic for
	return err
}

func (a *attempt) begin(ctx context.Context, chosen layout, ends offsets) error {
	starts, err := a.source.starts(ctx)
	if err != nil {
		return err
	}
	origin := mark{Source: starts, Target: ends}
	a.state = &checkpoint{done: origin, next: origin, kept: []mark{origin}, charter: charter{
		Format: checkpointFormat, Round: a.ledger.forget(), Source: a.Source, Partitions: a.Partitions, Layout: chosen,
		SourceID: kafka.TopicID(a.source.id).String(), TargetID: kafka.TopicID(a.target.id).String(),
	}}
	if err := a.Conn.Persist(ctx, "get a producer id", func(ctx context.Context) error {
		reply, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, a.Conn)
		if err != nil {
			return err
		}
		a.state.Producer = kafka.ProducerID(reply.ProducerID)
		a.state.ProducerEpoch = kafka.ProducerEpoch(reply.ProducerEpoch)
		return kerr.ErrorForCode(reply.ErrorCode)
	}); err != nil {
		return err
	}
	return a.ledger.save(ctx, a.state)
}
