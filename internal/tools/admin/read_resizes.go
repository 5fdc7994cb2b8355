package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka/ext"
)

// maxUnfinished is for how many topics the whole cluster is asked what their resizes wait for.
const maxUnfinished = 100

// ownSources notes what only Partita tells. It follows brokerSettings, which tells Partita from Kafka.
func (c *collector) ownSources(ctx context.Context) {
	if c.snapshot.Software != Partita {
		return
	}
	step := func(source Source, read func(context.Context) error) func() {
		return func() {
			if c.Own == nil {
				c.addGap(source, Gap{Reason: "Partita's own requests were not sent"})
			} else if err := read(ctx); err != nil {
				reason := "cannot read the topics' " + string(source) + ": " + err.Error()
				c.addGap(source, Gap{Reason: reason, Partial: true, Err: err})
			}
		}
	}
	together(step(Damage, c.damage), step(Uploads, c.bucket), step(ResizeSteps, c.steps), step(Load, c.loads))
}

func (c *collector) steps(ctx context.Context) error {
	resizes, err := askAnyBroker(ctx, c, func(ctx context.Context, node int32) (map[string]ext.Progress, error) {
		return Resizes(ctx, c.Own, node)
	})
	if err != nil {
		return err
	}
	c.snapshot.NoteResizes(resizes)
	var all, unfinished []string
	for _, t := range c.topics {
		all = append(all, t.Name)
	}
	for names := range slices.Chunk(all, ext.MaxTopics) {
		if err := c.noteSteps(ctx, ext.GrowthQuery{Topics: names, StepsOnly: true}); err != nil {
			return err
		}
	}
	for _, t := range c.topics {
		if t.Goal != nil || t.Retired > 0 || t.Resizing != nil && slices.ContainsFunc(t.Resizing.Growths, isUnsealed) {
			unfinished = append(unfinished, t.Name)
		}
	}
	if len(unfinished) > maxUnfinished {
		c.addGap(ResizeSteps, Gap{Reason: "too many topics are being resized; choose some with --topic", Partial: true})
	}
	if len(unfinished) == 0 {
		return nil
	}
	return c.noteSteps(ctx, ext.GrowthQuery{Topics: unfinished[:min(len(unfinished), maxUnfinished)]})
}

func isUnsealed(g ext.Growth) bool {
	return slices.ContainsFunc(g.Barriers, func(b ext.Barrier) bool { return !b.Sealed })
}

func (c *collector) noteSteps(ctx context.Context, query ext.GrowthQuery) error {
	reply, err := askAnyBroker(ctx, c, func(ctx context.Context, node int32) (ext.GrowthReply, error) {
		return AskOwn(ctx, c.Own, node, query)
	})
	err = cmp.Or(err, ErrorIn(reply.Outcome))
	for i, described := range reply.Topics {
		t := c.snapshot.Topic(described.Name)
		switch {
		case t == nil || described.ErrorCode == kerr.UnknownTopicOrPartition.Code: // it has just been deleted
		case described.ErrorCode != 0:
			err = cmp.Or(err, ErrorIn(described.Outcome))
		case len(described.Growths) > 0 || described.Progress != nil:
			t.Resizing = &reply.Topics[i]
		}
	}
	return err
}

func (c *collector) loads(ctx context.Context) error {
	var query ext.LoadQuery
	// The broker has only so much time to examine advice, which should not go to topics that are left out.
	if len(c.topics) < len(c.snapshot.Topics) && len(c.topics) <= ext.MaxTopics {
		for _, t := range c.topics {
			query.Topics = append(query.Topics, t.Name)
		}
	}
	reply, err := askAnyBroker(ctx, c, func(ctx context.Context, node int32) (ext.LoadReply, error) {
		return AskOwn(ctx, c.Own, node, query)
	})
	for i, load := range reply.Topics {
		if t := c.snapshot.Topic(load.Topic); t != nil {
			t.Load = &reply.Topics[i]
		}
	}
	return cmp.Or(err, ErrorIn(reply.Outcome))
}

// askAnyBroker tries a second broker if the first gives no reply.
func askAnyBroker[R any](
	ctx context.Context, c *collector, ask func(context.Context, int32) (R, error),
) (reply R, err error) {
	err = kerr.BrokerNotAvailable
	for _, broker := range c.snapshot.Brokers[:min(len(c.snapshot.Brokers), 2)] {
		attempt, cancel := context.WithTimeout(ctx, c.Timeout)
		reply, err = ask(attempt, broker.ID)
		cancel()
		if err == nil {
			break
		}
	}
	return reply, err
}
