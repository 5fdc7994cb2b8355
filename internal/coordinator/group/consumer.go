package group

import (
	"context"

	"github.com/partita-log/partita/internal/coordinator/group/machine"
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

// DescribeConsumerGroup returns a group of the consumer protocol and its members.
func (c *Coordinator) DescribeConsumerGroup(ctx context.Context, groupID string) (machine.ConsumerDescription, error) {
	return ask(ctx, c, groupID,
		func(m *machine.Machine, _ machine.Env) (machine.ConsumerDescription, machine.Effects, error) {
			description, err := m.DescribeConsumerGroup(groupID)
			return description, machine.Effects{}, err
		})
}
