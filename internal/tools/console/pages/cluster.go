package pages

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const largestTopics = 8

type clusterView struct {
	ID                     string
	Verdict                verdict
	Up                     int
	Topics, Partitions     total
	Offline, Behind        total // partitions
	Unconfirmed            int
	Traffic                timeline
	Brokers                []brokerRow
	Bucket                 *bucketView
	BrokerPager            pager
	Troubles               []troubleRow
	TroublePager           pager
	Largest                topicTable
	SizesKnown, SeesTopics bool
}

type verdict struct {
	Tone tone
	Text string
}

type brokerRow struct {
	admin.Node
	Silent                  bool
	Role                    string
	Leaders, Replicas, Disk bar
}

func clusterPage(v *visit) (any, error) {
	ctx := v.Context()
	r, err := v.source.Read(ctx)
	if err != nil {
		return nil, err
	}
	nodes, err := v.source.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	quorum, damaged := v.readBrokers(r)
	v.readResizes(r)
	readMoves(ctx, r)
	largest := largestOf(r.Snapshot)
	v.readListedOffsets(r, largest)
	v.noteGaps(r.Snapshot)
	v.noteHiddenTopics()

	hidden := !v.sight.AllTopics
	_, sizesLack := r.Gaps[admin.LogDirs]
	view := clusterView{
		ID: r.ClusterID, Topics: counted(len(r.Topics), hidden), Partitions: counted(0, hidden),
		Traffic: v.clusterTraffic(r.Topics), SizesKnown: !sizesLack, SeesTopics: !hidden,
		Largest: topicTable{Rows: v.topicRows(r.Snapshot, largest, v.history.Recent(ctx, v.roll.Silent))},
	}
	for _, t := range r.Topics {
		view.Partitions.add(int64(len(t.Partitions)))
	}
	all, troubled := v.troubles(r.Topics)
	troubled, view.TroublePager = paginate(v, "ailing", troubled)
	for _, t := range troubled {
		view.Troubles = append(view.Troubles, v.newTroubleRow(t))
	}
	unsure := hidden || all.Unconfirmed > 0
	view.Offline, view.Behind = counted(all.Offline, unsure), counted(all.UnderReplicated, unsure)
	view.Unconfirmed = all.Unconfirmed
	brokers := v.brokerRows(r.Snapshot, nodes, quorum)
	for _, b := range brokers {
		if !b.Down && !b.Silent {
			view.Up++
		}
	}
	view.Brokers, view.BrokerPager = paginate(v, "brokers", brokers)
	view.Bucket = v.readBucket()
	view.Verdict = v.judge(all, len(brokers)-view.Up, damaged, r.Brokers)
	if view.Bucket != nil {
		view.Verdict = worse(view.Verdict, view.Bucket.Verdict)
	}
	return view, nil
}

// worse prefers the first of two that are alike.
func worse(a, b verdict) verdict {
	order := []tone{good, plain, warn, bad}
	if slices.Index(order, b.Tone) > slices.Index(order, a.Tone) {
		return b
	}
	return a
}

// readBrokers reads the sizes too, and returns how many replicas are damaged.
func (v *visit) readBrokers(r *admin.Reader) (_ admin.Quorum, damaged int) {
	r.ReadSizes(v.Context())
	if !v.sight.Describes(acl.Cluster) {
		v.lacks("Missing the controller and damaged replicas", "no ACL lets you describe the cluster")
		return admin.Quorum{Leader: unknown}, 0
	}
	quorum, err := v.source.Quorum(v.Context())
	if err != nil {
		v.lacks("Missing the controller", err.Error())
	}
	damage, err := v.source.Damage(v.Context())
	if err != nil && len(v.roll.Silent) == 0 {
		v.lacks("Missing damaged replicas", err.Error())
	}
	return quorum, len(damage)
}

// judge names the worst that was seen. It comes last, since it calls nothing healthy of which the page lacks a part.
func (v *visit) judge(h health, absent, damaged int, brokers []*admin.Broker) verdict {
	failing := slices.IndexFunc(brokers, func(b *admin.Broker) bool {
		return slices.ContainsFunc(b.Dirs, func(d admin.LogDir) bool { return d.Offline })
	})
	switch {
	case h.Offline > 0:
		return verdict{bad, words.Count(h.Offline, "partition") + " offline"}
	case len(v.roll.Silent) > 0:
		return verdict{bad, v.silence()}
	case absent > 0:
		return verdict{warn, words.Count(absent, "broker") + " down"}
	case failing >= 0:
		return verdict{bad, fmt.Sprintf("Broker %d cannot read its disk", brokers[failing].ID)}
	case damaged > 0:
		return verdict{warn, words.Count(damaged, "replica") + " damaged"}
	case h.UnderReplicated > 0:
		return verdict{warn, words.Count(h.UnderReplicated, "partition") + " under-replicated"}
	case len(v.notices)+len(v.limits) > 0:
		return verdict{plain, "Only partly known"}
	}
	return verdict{good, "Healthy"}
}

// troubles returns the topics that need attention, those with most partitions offline first.
func (v *visit) troubles(topics []*admin.Topic) (all health, troubled []*admin.Topic) {
	offline := map[*admin.Topic]int{}
	for _, t := range topics {
		before := all
		all.count(v, t.Partitions)
		if all != before {
			troubled, offline[t] = append(troubled, t), all.Offline-before.Offline
		}
	}
	slices.SortStableFunc(troubled, func(a, b *admin.Topic) int { return cmp.Compare(offline[b], offline[a]) })
	return all, troubled
}

// clusterTraffic takes the topics that the visitor may see.
func (v *visit) clusterTraffic(topics []*admin.Topic) timeline {
	if v.sight.AllTopics {
		return trafficTimeline("Traffic", v.history.Traffic())
	}
	own := map[kafka.TopicID]bool{}
	for _, t := range topics {
		if !kafka.IsInternalTopic(t.Name) {
			own[t.ID] = true
		}
	}
	return trafficTimeline("Traffic of your topics", v.history.TrafficOf(own))
}

func largestOf(s *admin.Snapshot) []*admin.Topic {
	topics := slices.DeleteFunc(slices.Clone(s.Topics), func(t *admin.Topic) bool {
		return kafka.IsInternalTopic(t.Name)
	})
	sortRows(sorting{By: "size"}, topics, ranks[*admin.Topic]{
		"size": func(t *admin.Topic) float64 { return sizeOf(s, t).rank() },
	})
	return topics[:min(len(topics), largestTopics)]
}

func (v *visit) brokerRows(s *admin.Snapshot, nodes []admin.Node, quorum admin.Quorum) []brokerRow {
	leaders := map[int32]int{}
	replicas := map[int32]int{}
	disks := map[int32]admin.LogDir{}
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			leaders[p.Leader]++
			for _, id := range p.Replicas {
				replicas[id]++
			}
		}
	}
	for _, b := range s.Brokers {
		if len(b.Dirs) > 0 {
			disks[b.ID] = b.Dirs[0] // a node has one
		}
	}
	mostLeaders, mostReplicas := 0, 0
	for _, n := range nodes {
		mostLeaders, mostReplicas = max(mostLeaders, leaders[n.ID]), max(mostReplicas, replicas[n.ID])
	}
	rows := make([]brokerRow, len(nodes))
	for i, n := range nodes {
		rows[i] = brokerRow{
			Node: n, Role: string(quorum.Roles[n.ID]), Disk: diskBar(disks[n.ID]), Silent: v.isSilent(n.ID),
			Leaders:  newBar(counted(leaders[n.ID], !v.sight.AllTopics).String(), leaders[n.ID], mostLeaders),
			Replicas: newBar(counted(replicas[n.ID], !v.sight.AllTopics).String(), replicas[n.ID], mostReplicas),
		}
		if n.ID == quorum.Leader {
			rows[i].Role = "controller"
		}
	}
	return rows
}

func diskBar(dir admin.LogDir) bar {
	const nearlyFull = 85
	if dir.TotalBytes <= 0 {
		return bar{Text: none}
	}
	b := newBar(units.Bytes(dir.UsableBytes).String()+" free", dir.TotalBytes-dir.UsableBytes, dir.TotalBytes)
	b.Tone = faint
	if b.Percent >= nearlyFull {
		b.Tone = warn
	}
	return b
}
