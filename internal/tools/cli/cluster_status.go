package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/reassign"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func clusterCommand(out *render.Output) *cobra.Command {
	command := parentCommand("cluster", "Inspect a cluster, even out its load and remove nodes")
	c := addClusterFlags(command, out)
	command.AddCommand(clusterStatusCommand(c), clusterRebalanceCommand(c), clusterDecommissionCommand(c),
		clusterAcceptLossCommand(c))
	return command
}

func clusterStatusCommand(c *cluster) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the nodes, the bucket, and the partitions that need attention",
		Example: `  partita cluster status
  partita cluster status --json | jq -e .healthy`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				layout, err := reassign.Look(ctx, conn)
				if err != nil {
					return err
				}
				// The rest of the picture is worth having without either of these.
				quorum, quorumErr := admin.DescribeQuorum(ctx, conn)
				factor, factorErr := defaultFactor(ctx, conn, layout)
				if err := cmp.Or(conn.Explain("describe the quorum", quorumErr),
					conn.Explain("read default.replication.factor", factorErr)); err != nil {
					c.out.Note("%v", err)
				}
				status := newClusterStatus(layout, quorum, factor)
				status.addDamage(ctx, conn, c.out)
				status.addBucket(command.Context(), conn, c.out) // a silent node may have used up the time
				return render.Report(c.out, status, status.text)
			})
		},
	}
}

// defaultFactor returns the replica count that a new topic gets, or nil if no node will say.
func defaultFactor(ctx context.Context, conn *client.Conn, layout *reassign.Cluster) (*int, error) {
	up := slices.IndexFunc(layout.Nodes, func(n reassign.Node) bool { return !n.Down })
	if up < 0 {
		return nil, kerr.BrokerNotAvailable
	}
	described, err := conn.Admin.DescribeBrokerConfigs(ctx, layout.Nodes[up].ID)
	var factor *int
	isSet, isPartita := false, false
	for _, resource := range described {
		err = cmp.Or(err, resource.Err)
		for _, setting := range resource.Configs {
			isPartita = isPartita || setting.Key == config.VersionName
			if n, err := strconv.Atoi(setting.MaybeValue()); err == nil && setting.Key == "default.replication.factor" {
				factor, isSet = &n, setting.Source != kmsg.ConfigSourceDefaultConfig
			}
		}
	}
	if isPartita && !isSet {
		factor = new(min(len(layout.Nodes), 3))
	}
	return factor, err
}

type clusterStatus struct {
	ID              string           `json:"id"`
	Healthy         bool             `json:"healthy"`
	Controller      *int32           `json:"controller"`
	TopicCount      int              `json:"topic_count"`
	PartitionCount  int              `json:"partition_count"`
	DefaultFactor   *int             `json:"default_replication_factor"`
	Nodes           []nodeStatus     `json:"nodes"`
	Offline         []partitionState `json:"offline"`
	UnderReplicated []partitionState `json:"under_replicated"`
	Reassigning     []partitionState `json:"reassigning"`
	BelowDefault    []topicFactor    `json:"below_default"`
	Damaged         []ext.Damage     `json:"damaged"`
	// DamageUnknown means that some node did not say, so more than Damaged may be.
	DamageUnknown bool `json:"damage_unknown,omitempty"`
	// Bucket is nil for a cluster without one, or with BucketUnknown if no node would say.
	Bucket        *admin.Bucket `json:"bucket,omitempty"`
	BucketUnknown bool          `json:"bucket_unknown,omitempty"`
}

type nodeStatus struct {
	ID       int32   `json:"id"`
	Address  *string `json:"address"`
	Rack     *string `json:"rack"`
	State    string  `json:"state"`
	Role     *string `json:"role"`
	Replicas int     `json:"replicas"`
	Leaders  int     `json:"leaders"`
}

type partitionState struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Leader    *int32  `json:"leader"`
	Replicas  []int32 `json:"replicas"`
	ISR       []int32 `json:"isr"`
	Adding    []int32 `json:"adding"`
	Removing  []int32 `json:"removing"`
}

type topicFactor struct {
	Name              string `json:"name"`
	ReplicationFactor int    `json:"replication_factor"`
}

func newClusterStatus(layout *reassign.Cluster, quorum admin.Quorum, factor *int) clusterStatus {
	s := clusterStatus{
		ID: layout.ClusterID, Controller: ifKnown(quorum.Leader), PartitionCount: len(layout.Partitions),
		DefaultFactor: factor,
		Offline:       []partitionState{}, UnderReplicated: []partitionState{}, Reassigning: []partitionState{},
	}
	var topics []topicFactor
	replicas, leaders := map[int32]int{}, map[int32]int{}
	for _, p := range layout.Partitions {
		if len(topics) == 0 || topics[len(topics)-1].Name != p.Topic {
			topics = append(topics, topicFactor{p.Topic, len(p.Replicas)})
		}
		topic := &topics[len(topics)-1]
		topic.ReplicationFactor = min(topic.ReplicationFactor, len(p.Replicas))
		for _, node := range p.Holders() {
			replicas[node]++
		}
		leaders[p.Leader]++
		s.classify(p)
	}
	s.TopicCount = len(topics)
	s.BelowDefault = append([]topicFactor{}, slices.DeleteFunc(topics, func(t topicFactor) bool {
		return factor == nil || t.ReplicationFactor >= *factor
	})...)
	s.Healthy = len(s.Offline)+len(s.UnderReplicated) == 0
	for _, node := range layout.Nodes {
		state := "up"
		if node.Down {
			state, s.Healthy = "fenced", false
		}
		s.Nodes = append(s.Nodes, nodeStatus{
			node.ID, ifFilled(node.Address), ifFilled(node.Rack), state, ifFilled(string(quorum.Roles[node.ID])),
			replicas[node.ID], leaders[node.ID],
		})
	}
	return s
}

func (s *clusterStatus) addDamage(ctx context.Context, conn *client.Conn, out *render.Output) {
	var err error
	s.Damaged, err = conn.Damage(ctx)
	s.DamageUnknown = err != nil
	s.Healthy = s.Healthy && len(s.Damaged) == 0
	if err != nil {
		out.Note("%v", conn.Explain("list the damaged replicas", err))
	}
}

func (s *clusterStatus) classify(p reassign.Partition) {
	list := func(nodes []int32) []int32 { return append([]int32{}, nodes...) }
	state := partitionState{
		p.Topic, p.Number, ifKnown(p.Leader), list(p.Holders()), list(p.ISR), list(p.Adding), list(p.Removing),
	}
	if p.Leader < 0 {
		s.Offline = append(s.Offline, state)
	} else if len(p.ISR) < len(p.Settled()) {
		s.UnderReplicated = append(s.UnderReplicated, state)
	}
	if p.Moving() {
		s.Reassigning = append(s.Reassigning, state)
	}
}

func ifFilled(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
