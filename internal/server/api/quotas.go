package api

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/server/quota"
)

const (
	// maxQuotasRequestBytes admits a few thousand entities at a time.
	maxQuotasRequestBytes = 512 << 10
	maxQuotaNameBytes     = 1024

	// ipType is Kafka's third type of entity, which has no byte rates.
	ipType = "ip"
)

func invalidQuota(format string, args ...any) error {
	return kafka.Errorf(kerr.InvalidRequest, format, args...)
}

func (s *Server) describeClientQuotas(
	_ context.Context, c *caller, req *kmsg.DescribeClientQuotasRequest,
) *kmsg.DescribeClientQuotasResponse {
	resp := kmsg.NewPtrDescribeClientQuotasResponse()
	filter, err := newQuotaFilter(req)
	err = cmp.Or(s.authorize(c, acl.DescribeConfigs, acl.Cluster), err)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = kafka.Code(err), kafka.Message(err)
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	for entity, rates := range s.Image().Quotas().All() {
		if filter.matches(entity) {
			resp.Entries = append(resp.Entries, describeQuota(entity, rates))
		}
	}
	return resp
}

func describeQuota(entity quota.Entity, rates quota.Rates) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, kind := range quota.Types {
		switch part := entity.Part(kind); part.Scope {
		case quota.Named:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{
				Type: kind, Name: &part.Name,
			})
		case quota.Default:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind})
		case quota.Absent:
		}
	}
	for direction, rate := range rates {
		if rate > 0 {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{
				Key: quota.Keys[direction], Value: float64(rate),
			})
		}
	}
	return entry
}

// quotaFilter is what a DescribeClientQuotas request asks for.
type quotaFilter struct {
	byType map[string]kmsg.DescribeClientQuotasRequestComponent
	strict bool // an entity may have no other part
}

func newQuotaFilter(req *kmsg.DescribeClientQuotasRequest) (quotaFilter, error) {
	f := quotaFilter{map[string]kmsg.DescribeClientQuotasRequestComponent{}, req.Strict}
	for _, c := range req.Components {
		switch _, twice := f.byType[c.EntityType]; {
		case c.EntityType == "" || twice:
			return f, invalidQuota("each component of a filter needs an entity type of its own")
		case c.EntityType != ipType && !slices.Contains(quota.Types[:], c.EntityType):
			return f, kafka.Errorf(kerr.UnsupportedVersion, "there is no entity type %.100q; use user or client-id",
				c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return f, invalidQuota("there is no match type %d", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return f, invalidQuota("an exact match needs a name, and no other may have one")
		}
		f.byType[c.EntityType] = c
	}
	if _, ip := f.byType[ipType]; ip && len(f.byType) > 1 {
		return f, invalidQuota("a filter on ip cannot also name a user or a client id")
	}
	return f, nil
}

func (f quotaFilter) matches(entity quota.Entity) bool {
	for _, kind := range quota.Types {
		part := entity.Part(kind)
		switch c, asked := f.byType[kind]; {
		case !asked && f.strict && part.Scope != quota.Absent,
			asked && c.MatchType == kmsg.QuotasMatchTypeAny && part.Scope == quota.Absent,
			asked && c.MatchType != kmsg.QuotasMatchTypeAny && *part != partNamed(c.Match):
			return false
		}
	}
	_, ip := f.byType[ipType]
	return !ip
}

func partNamed(name *string) quota.Part {
	if name == nil {
		return quota.Part{Scope: quota.Default}
	}
	return quota.Part{Scope: quota.Named, Name: *name}
}

// alterClientQuotas answers once for each entity, as Kafka does. One that is named twice is not changed.
func (s *Server) alterClientQuotas(
	ctx context.Context, c *caller, req *kmsg.AlterClientQuotasRequest,
) *kmsg.AlterClientQuotasResponse {
	resp := kmsg.NewPtrAlterClientQuotasResponse()
	answer := func(asked []kmsg.AlterClientQuotasRequestEntryEntity, err error) {
		entry := kmsg.AlterClientQuotasResponseEntry{ErrorCode: kafka.Code(err), ErrorMessage: kafka.Message(err)}
		for _, part := range asked {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasResponseEntryEntity{
				Type: part.Type, Name: part.Name,
			})
		}
		resp.Entries = append(resp.Entries, entry)
	}
	if err := s.authorize(c, acl.AlterConfigs, acl.Cluster); err != nil {
		for _, entry := range req.Entries {
			answer(entry.Entity, err)
		}
		return resp
	}
	times := map[quota.Entity]int{}
	for _, entry := range req.Entries {
		if entity, err := quotaEntity(entry.Entity); err == nil {
			times[entity]++
		}
	}
	var changes []controller.QuotaChange
	var changed [][]kmsg.AlterClientQuotasRequestEntryEntity
	for _, entry := range req.Entries {
		entity, err := quotaEntity(entry.Entity)
		if err != nil {
			answer(entry.Entity, err)
			continue
		}
		switch rates, err := quotaRates(entry.Ops); {
		case times[entity] == 0: // has its answer
		case times[entity] > 1:
			times[entity] = 0
			answer(entry.Entity, invalidQuota("the request names this entity more than once"))
		case err != nil:
			answer(entry.Entity, err)
		default:
			changes = append(changes, controller.QuotaChange{Entity: entity, Rates: rates})
			changed = append(changed, entry.Entity)
		}
	}
	for i, err := range s.Controller.AlterQuotas(ctx, changes, req.ValidateOnly) {
		answer(changed[i], err)
	}
	return resp
}

func quotaEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (entity quota.Entity, err error) {
	for _, asked := range parts {
		switch part := entity.Part(asked.Type); {
		case asked.Type == ipType:
			return entity, invalidQuota("Partita has no quotas by address; set max.connections.per.ip instead")
		case part == nil:
			return entity, invalidQuota("there is no entity type %.100q; use user or client-id", asked.Type)
		case part.Scope != quota.Absent:
			return entity, invalidQuota("an entity has at most one %s", asked.Type)
		case asked.Name != nil && (*asked.Name == "" || len(*asked.Name) > maxQuotaNameBytes):
			return entity, invalidQuota("the name of a %s has 1 to %d bytes", asked.Type, maxQuotaNameBytes)
		default:
			*part = partNamed(asked.Name)
		}
	}
	if len(parts) == 0 {
		return entity, invalidQuota("an entity needs a user, a client id or both")
	}
	return entity, nil
}

func quotaRates(ops []kmsg.AlterClientQuotasRequestEntryOp) (map[quota.Direction]int64, error) {
	rates, seen := map[quota.Direction]int64{}, map[string]bool{}
	for _, op := range ops {
		switch direction := slices.Index(quota.Keys[:], op.Key); {
		case seen[op.Key]:
			return nil, invalidQuota("the request changes %.100q twice; name it once", op.Key)
		case direction < 0 && op.Remove: // as in Kafka, what is not set can be removed
		case direction < 0:
			return nil, invalidQuota("Partita has no quota %.100q; it has producer_byte_rate and consumer_byte_rate",
				op.Key)
		case op.Remove:
			rates[quota.Direction(direction)] = 0
		case op.Value < 1 || op.Value > math.MaxInt64 || op.Value != math.Trunc(op.Value):
			return nil, invalidQuota("%s is a whole number of bytes a second from 1 to 2^63, not %v", op.Key, op.Value)
		case op.Value == math.MaxInt64: // which as a float is one too many
			rates[quota.Direction(direction)] = math.MaxInt64
		default:
			rates[quota.Direction(direction)] = int64(op.Value)
		}
		seen[op.Key] = true
	}
	return rates, nil
}
