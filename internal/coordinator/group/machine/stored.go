package machine

import (
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// store proposes the group's own record.
func (g *group) store(next *record.Membership, then func(err error)) {
	g.m.propose([]record.Entry{record.Group{ID: g.id, Membership: next}}, then)
}

// snapshot describes the current generation. An empty group needs no assignment.
func (g *group) snapshot(assignment func(*member) []byte) *record.Membership {
	next := &record.Membership{
		ProtocolType: g.protocolType,
		Generation:   g.generation,
		Protocol:     g.protocol,
		Since:        g.since,
		FirstUse:     g.firstUses(),
	}
	next.Holds = g.storedHolds(next.FirstUse)
	if g.leader != nil {
		next.Leader = g.leader.id
	}
	for _, mb := range g.roster() {
		next.Members = append(next.Members, mb.toRecord(mb.metadata(g.protocol), assignment(mb)))
	}
	return next
}

func (p *profile) toRecord(subscription, assignment []byte) record.Member {
	return record.Member{
		ID:               p.id,
		InstanceID:       p.instanceID,
		ClientID:         p.clientID,
		ClientHost:       p.clientHost,
		RebalanceTimeout: p.rebalanceTimeout,
		SessionTimeout:   p.sessionTimeout,
		Subscription:     subscription,
		Assignment:       assignment,
	}
}

// firstUses dates each topic that the group has positions in or subscribes to.
func (g *group) firstUses() map[kafka.TopicID]metadata.Index {
	var known map[kafka.TopicID]metadata.Index
	if g.stored != nil {
		known = g.stored.FirstUse
	}
	uses := make(map[kafka.TopicID]metadata.Index)
	for id, index := range known {
		if g.m.committers[id][g] > 0 {
			uses[id] = index
		}
	}
	for name := range g.subscribed {
		if topic := g.m.env.Topics.Topic(name); topic != nil {
			index, ok := known[topic.ID]
			if !ok {
				index = g.m.env.Topics.Index()
			}
			uses[topic.ID] = index
		}
	}
	return uses
}

// unsaved reports whether the log has yet to learn that the group became empty.
func (g *group) unsaved() bool {
	return g.state == Empty && (g.stored == nil || g.stored.Generation != g.generation)
}

// needsRewrite reports whether the group's record can now be one that lag monitors read. A stable group
// stores nothing for as long as its members stay, and an upgrade does not disturb them.
func (g *group) needsRewrite() bool { return g.outdated && g.m.env.Layout == extra.InHeaders }

// resume takes up the stored generation after a replay.
func (g *group) resume() {
	g.checkExpirySoon()
	stored := g.stored
	if stored == nil {
		return
	}
	g.generation = stored.Generation
	g.protocolType = stored.ProtocolType
	g.protocol = stored.Protocol
	g.since = stored.Since
	if g.consumer != nil {
		g.consumer.resumeConsumers()
		return
	}
	for _, was := range stored.Members {
		mb := g.add(profile{
			id:               was.ID,
			instanceID:       was.InstanceID,
			clientID:         was.ClientID,
			clientHost:       was.ClientHost,
			sessionTimeout:   was.SessionTimeout,
			rebalanceTimeout: was.RebalanceTimeout,
			protocols:        []Protocol{{Name: stored.Protocol, Metadata: was.Subscription}},
		})
		mb.assignment = was.Assignment
		g.touch(mb)
		g.state = Stable
	}
	g.leader = g.members[stored.Leader]
	g.readSubscriptions()
	if len(g.members) > g.m.env.Config.MaxSize {
		g.rebalance("the group has more members than group.max.size")
	}
}
