package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

func (s *Server) describeDamage(_ context.Context, c *caller, _ ext.DamageQuery) ext.DamageReply {
	if err := s.authorize(c, acl.Describe, acl.Cluster); err != nil {
		return ext.DamageReply{Outcome: ext.OutcomeOf(err)}
	}
	replicas, err := s.Healer.Describe()
	return ext.DamageReply{Outcome: storageOutcome(err), Replicas: replicas}
}

func (s *Server) repairTopic(ctx context.Context, c *caller, query ext.RepairQuery) ext.RepairReply {
	err := s.authorize(c, acl.Alter, acl.Cluster)
	if err == nil {
		err = s.Controller.ReadIndex(ctx) // no replica that may have a good copy must be overlooked
	}
	topic := s.Image().Topic(query.Topic)
	switch {
	case err != nil:
	case topic == nil:
		err = kerr.UnknownTopicOrPartition
	case query.From.Partition < 0:
		err = kafka.Errorf(kerr.InvalidRequest, "a repair cannot begin at partition %d", query.From.Partition)
	default:
		reply, err := s.Healer.Repair(ctx, topic, &query)
		reply.Outcome = storageOutcome(err)
		return reply
	}
	return ext.RepairReply{Outcome: ext.OutcomeOf(err)}
}

func storageOutcome(err error) ext.Outcome {
	if err != nil && kafka.Code(err) == kerr.UnknownServerError.Code {
		err = kafka.Errorf(kerr.KafkaStorageError, "%v", err)
	}
	return ext.OutcomeOf(err)
}

// reassignUndamaged is Controller.Reassign, but refuses what may delete the last good copy of some records.
func (s *Server) reassignUndamaged(
	ctx context.Context, requests []controller.Reassignment, allowFactorChange bool,
) ([]error, error) {
	if s.Healer == nil {
		return s.Controller.Reassign(ctx, requests, allowFactorChange)
	}
	outcomes := s.Healer.CheckShrinks(ctx, requests)
	var allowed []controller.Reassignment
	var places []int
	for i, refusal := range outcomes {
		if refusal == nil {
			allowed, places = append(allowed, requests[i]), append(places, i)
		}
	}
	decided, err := s.Controller.Reassign(ctx, allowed, allowFactorChange)
	if err != nil && len(decided) == 0 {
		return nil, err
	}
	for i, outcome := range decided {
		outcomes[places[i]] = outcome
	}
	return outcomes, err
}
