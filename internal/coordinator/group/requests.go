package group

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/machine"
)

// do handles an event in a group's shard. What the event produced may be shown only if this returns nil.
func (c *Coordinator) do(ctx context.Context, groupID string, ev event) error {
	d, err := c.runtime.For(ctx, groupID)
	if err != nil {
		return err
	}
	return d.Do(ctx, ev.on)
}

// ask is do for an event that returns a value or a refusal.
func ask[Value any](
	ctx context.Context,
	c *Coordinator,
	groupID string,
	decide func(*machine.Machine, machine.Env) (Value, machine.Effects, error),
) (Value, error) {
	var (
		value, none Value
		refusal     error
	)
	err := c.do(ctx, groupID, func(m *machine.Machine, env machine.Env) (effects machine.Effects) {
		value, effects, refusal = decide(m, env)
		return effects
	})
	if err != nil {
		return none, err
	}
	return value, refusal
}

// gather reads from every shard. It fails rather than leave out one that is loading.
func gather[Item any](
	ctx context.Context, c *Coordinator, read func(*machine.Machine, machine.Env) []Item,
) ([]Item, error) {
	var all []Item
	collect := event(func(m *machine.Machine, env machine.Env) machine.Effects {
		all = append(all, read(m, env)...)
		return machine.Effects{}
	})
	for d := range c.runtime.All() {
		err := d.AwaitLoad(ctx)
		if err == nil {
			err = d.Do(ctx, collect.on)
		}
		if errors.Is(err, kerr.NotCoordinator) {
			err = kerr.CoordinatorLoadInProgress // whoever leads it now, perhaps this node again, has to load it
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
