package group

import (
	"context"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/coordinator/group/record"
)

// ConsumerHeartbeat handles a heartbeat of the consumer protocol.
func (c *Coordinator) ConsumerHeartbeat(
	ctx context.Context, req machine.ConsumerHeartbeatRequest,
) machine.ConsumerHeartbeatResult {
	// Any node refuses a malformed request. One without a group id has no coordinator to be sent to.
	if err := req.Check(c.options.Settings().Group.Consumer.Assignors); err != nil {
		return machine.ConsumerHeartbeatResult{Err: err}
	}
	result, err := ask(ctx, c, req.Group,
		func(m *machine.Machine, env machine.Env) (*machine.ConsumerHeartbeatResult, machine.Effects, error) {
			result, effects := m.ConsumerHeartbeat(env, req)
			return result, effects, nil
		})
	if err != nil {
		return machine.ConsumerHeartbeatResult{Err: err}
	}
	return *result
}

// DescribeConsumers returns a group of the consumer protocol and its members.
func (c *Coordinator) DescribeConsumers(ctx context.Context, groupID string) (machine.ConsumerDescription, error) {
	return ask(ctx, c, groupID,
		func(m *machine.Machine, _ machine.Env) (machine.ConsumerDescription, machine.Effects, error) {
			description, err := m.DescribeConsumers(groupID)
			return description, machine.Effects{}, err
		})
}

// CheckReader reports whether a member that names itself may fetch its group's offsets.
func (c *Coordinator) CheckReader(ctx context.Context, groupID, memberID string, epoch record.Generation) error {
	_, err := ask(ctx, c, groupID, func(m *machine.Machine, _ machine.Env) (struct{}, machine.Effects, error) {
		return struct{}{}, machine.Effects{}, m.CheckReader(groupID, memberID, epoch)
	})
	return err
}

// reshapesTopics reports whether a topic was created, deleted or grown.
func reshapesTopics(delta metadata.Delta) bool {
	for _, id := range delta.Topics {
		before, after := delta.Before.TopicByID(id), delta.After.TopicByID(id)
		if before == nil || after == nil || len(before.Partitions) != len(after.Partitions) {
			return true
		}
	}
	return false
}
