package group

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/kafka"
)

// do handles an event in a group's shard. What the event produced may be shown only if this returns nil.
func (c *Coordinator) do(ctx context.Context, groupID string, ev event) error {
	s, err := c.drivers.For(ctx, groupID)
	if err != nil {
		return err
	}
	result, err := s.run(ev)
	if err != nil {
		return err
	}
	return s.settle(ctx, result)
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

// Join adds a member to a group, and waits for the rebalance that this may start. It fills in req.Nonce.
func (c *Coordinator) Join(ctx context.Context, req machine.JoinRequest) machine.JoinResult {
	s, err := c.drivers.For(ctx, req.Group)
	if err != nil {
		return machine.RefuseJoin(req.MemberID, err)
	}
	req.Nonce = kafka.NewUUID()
	result, err := s.joins.ask(ctx, s,
		func(m *machine.Machine, env machine.Env, ticket machine.Ticket) machine.Effects {
			return m.Join(env, ticket, req)
		})
	if err != nil {
		return machine.RefuseJoin(req.MemberID, err)
	}
	return result
}

// Sync waits for a member's assignment.
func (c *Coordinator) Sync(ctx context.Context, req machine.SyncRequest) machine.SyncResult {
	s, err := c.drivers.For(ctx, req.Group)
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = kerr.RebalanceInProgress // clients do not expect the other here
	}
	if err != nil {
		return machine.SyncResult{Err: err}
	}
	result, err := s.syncs.ask(ctx, s,
		func(m *machine.Machine, env machine.Env, ticket machine.Ticket) machine.Effects {
			return m.Sync(env, ticket, req)
		})
	if err != nil {
		return machine.SyncResult{Err: err}
	}
	return result
}

// Heartbeat keeps a member's session alive. While its group loads it succeeds,
// as in Kafka: every session starts anew after the load.
func (c *Coordinator) Heartbeat(ctx context.Context, claim machine.Claim) error {
	var verdict error
	err := c.do(ctx, claim.Group, func(m *machine.Machine, env machine.Env) machine.Effects {
		verdict = m.Heartbeat(env, claim)
		return machine.Effects{}
	})
	if err != nil && !errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return err
	}
	return verdict
}

// Leave removes members, and returns an outcome for each or an error for all.
func (c *Coordinator) Leave(ctx context.Context, groupID string, leavers []machine.Identity) ([]error, error) {
	return ask(ctx, c, groupID, func(m *machine.Machine, env machine.Env) ([]error, machine.Effects, error) {
		outcomes, effects := m.Leave(env, groupID, leavers)
		return outcomes, effects, nil
	})
}

// Commit stores offsets, and returns an outcome for each or an error for all.
func (c *Coordinator) Commit(ctx context.Context, req machine.CommitRequest) ([]error, error) {
	outcomes, err := ask(ctx, c, req.Group,
		func(m *machine.Machine, env machine.Env) ([]error, machine.Effects, error) {
			return m.Commit(env, req)
		})
	if errors.Is(err, errTooLarge) {
		return nil, kerr.InvalidCommitOffsetSize
	}
	return outcomes, err
}

// Fetch returns a group's position in each partition. Where it has none, the offset is NoOffset.
func (c *Coordinator) Fetch(
	ctx context.Context, groupID string, partitions []kafka.TopicPartition,
) ([]machine.Committed, error) {
	return ask(ctx, c, groupID,
		func(m *machine.Machine, env machine.Env) ([]machine.Committed, machine.Effects, error) {
			return m.Fetch(env, groupID, partitions), machine.Effects{}, nil
		})
}

// FetchAll returns every position of a group, by topic and partition.
func (c *Coordinator) FetchAll(ctx context.Context, groupID string) ([]machine.Committed, error) {
	return ask(ctx, c, groupID,
		func(m *machine.Machine, env machine.Env) ([]machine.Committed, machine.Effects, error) {
			return m.FetchAll(env, groupID), machine.Effects{}, nil
		})
}

// DeleteOffsets removes positions in topics that no member reads, and returns an outcome for each or an error for all.
func (c *Coordinator) DeleteOffsets(
	ctx context.Context, groupID string, partitions []kafka.TopicPartition,
) ([]error, error) {
	return ask(ctx, c, groupID, func(m *machine.Machine, env machine.Env) ([]error, machine.Effects, error) {
		return m.DeleteOffsets(env, groupID, partitions)
	})
}

// Describe returns a group and its members. One that does not exist is Dead.
func (c *Coordinator) Describe(ctx context.Context, groupID string) (machine.Description, error) {
	return ask(ctx, c, groupID, func(m *machine.Machine, _ machine.Env) (machine.Description, machine.Effects, error) {
		return m.Describe(groupID), machine.Effects{}, nil
	})
}

// Delete removes empty groups with their offsets, and returns an outcome for each.
// It appends for all before it waits for any, so that they share a sync.
func (c *Coordinator) Delete(ctx context.Context, groupIDs []string) []error {
	type deletion struct {
		driver *driver
		result outcome
	}
	errs, started := make([]error, len(groupIDs)), make(map[int]deletion)
	for i, id := range groupIDs {
		s, err := c.drivers.For(ctx, id)
		var result outcome
		if err == nil {
			result, err = s.run(func(m *machine.Machine, env machine.Env) (effects machine.Effects) {
				effects, errs[i] = m.Delete(env, id)
				return effects
			})
		}
		if err != nil {
			errs[i] = err
			continue
		}
		started[i] = deletion{s, result}
	}
	for i, d := range started {
		if err := d.driver.settle(ctx, d.result); err != nil {
			errs[i] = err
		}
	}
	return errs
}

// List returns this node's groups in id order.
func (c *Coordinator) List(ctx context.Context) ([]machine.Summary, error) {
	all, err := gather(ctx, c, func(m *machine.Machine, _ machine.Env) []machine.Summary { return m.List() })
	slices.SortFunc(all, func(a, b machine.Summary) int { return strings.Compare(a.ID, b.ID) })
	return all, err
}

// gather reads from every shard. It fails rather than leave out one that is loading.
func gather[Item any](
	ctx context.Context, c *Coordinator, read func(*machine.Machine, machine.Env) []Item,
) ([]Item, error) {
	var all []Item
	for s := range c.drivers.All() {
		err := s.read(ctx, func(m *machine.Machine, env machine.Env) machine.Effects {
			all = append(all, read(m, env)...)
			return machine.Effects{}
		})
		if errors.Is(err, kerr.NotCoordinator) {
			err = kerr.CoordinatorLoadInProgress // whoever leads it now, perhaps this node again, has to load it
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *driver) read(ctx context.Context, ev event) error {
	if err := s.AwaitLoad(ctx); err != nil {
		return err
	}
	result, err := s.run(ev)
	if err != nil {
		return err
	}
	return s.settle(ctx, result)
}
