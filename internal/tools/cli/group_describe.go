package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/grow"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func groupDescribeCommand(c *cluster) *cobra.Command {
	return &cobra.Command{
		Use:   "describe GROUP",
		Short: "Show a group's members, commits, lag and holds",
		Long: `Show a group's members, its commit and lag on each partition, and the new partitions that a growth withholds from it.

Lag is the number of offsets from the commit to the end. Without a commit it counts the whole partition.`,
		Example: `  partita group describe billing
  partita group describe billing --json | jq .lag`,
		Args: oneName("group"),
		RunE: func(command *cobra.Command, args []string) error {
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				group, err := lookUpGroup(ctx, conn, args[0])
				if err != nil {
					return err
				}
				if group == nil {
					return fmt.Errorf("group %q does not exist; `partita group list` shows those that do", args[0])
				}
				description := describeGroup(*group)
				description.Holdings = holdsOf(ctx, conn, c.out, args[0])
				return render.Report(c.out, description, description.text)
			})
		},
	}
}

type groupSummary struct {
	Name        string   `json:"name"`
	Type        string   `json:"type"`
	State       string   `json:"state"`
	MemberCount *int     `json:"member_count"`
	Lag         *int64   `json:"lag"` // null unless it is known for every partition
	Topics      []string `json:"topics"`
}

type groupDescription struct {
	groupSummary
	ProtocolType string           `json:"protocol_type"`
	Assignor     string           `json:"assignor"`
	Coordinator  kafka.NodeID     `json:"coordinator"`
	Members      []groupMember    `json:"members"`
	Partitions   []groupPartition `json:"partitions"`
	Holdings     []ext.Holding    `json:"holdings,omitempty"`
}

type groupMember struct {
	ID         string             `json:"id"`
	InstanceID *string            `json:"instance_id"`
	ClientID   string             `json:"client_id"`
	Host       string             `json:"host"`
	Assignment map[string][]int32 `json:"assignment"`
	Idle       bool               `json:"idle"`
}

type groupPartition struct {
	Topic           string        `json:"topic"`
	Partition       int32         `json:"partition"`
	CommittedOffset *kafka.Offset `json:"committed_offset"`
	EndOffset       *kafka.Offset `json:"end_offset"`
	Lag             *int64        `json:"lag"`
	Member          *string       `json:"member"`
}

func describeGroup(group foundGroup) groupDescription {
	d := groupDescription{
		groupSummary: groupSummary{
			Name: group.Group, Type: group.groupType, State: group.State, MemberCount: new(len(group.Members)),
			Topics: append([]string{}, slices.Sorted(maps.Keys(group.Lag))...),
		},
		ProtocolType: group.ProtocolType, Assignor: group.Protocol, Coordinator: kafka.NodeID(group.Coordinator.NodeID),
		Members: []groupMember{}, Partitions: []groupPartition{},
	}
	for _, member := range group.Members {
		d.Members = append(d.Members, describeMember(member, group.State))
	}
	for _, lag := range group.Lag.Sorted() {
		partition := groupPartition{
			Topic: lag.Topic, Partition: lag.Partition,
			CommittedOffset: ifKnown(kafka.Offset(lag.Commit.At)), EndOffset: listedOffset(lag.End),
			Lag: ifKnown(lag.Lag),
		}
		if lag.Member != nil {
			partition.Member = &lag.Member.MemberID
		}
		d.Partitions = append(d.Partitions, partition)
	}
	if !slices.ContainsFunc(d.Partitions, func(p groupPartition) bool { return p.Lag == nil }) {
		d.Lag = new(group.Lag.Total())
	}
	return d
}

// describeMember calls a member idle only in a stable group: during a rebalance nobody has partitions.
func describeMember(member kadm.DescribedGroupMember, state string) groupMember {
	described := groupMember{
		ID: member.MemberID, InstanceID: member.InstanceID, ClientID: member.ClientID,
		Host: strings.TrimPrefix(member.ClientHost, "/"), Assignment: map[string][]int32{},
	}
	if assigned, ok := member.Assigned.AsConsumer(); ok {
		for _, topic := range assigned.Topics {
			if len(topic.Partitions) > 0 {
				described.Assignment[topic.Topic] = slices.Sorted(slices.Values(topic.Partitions))
			}
		}
		described.Idle = state == "Stable" && len(described.Assignment) == 0
	}
	return described
}

func (d groupDescription) text(page *render.Page) {
	var members, partitions [][]string
	idle := 0
	for _, m := range d.Members {
		members = append(members, []string{
			m.ID, *cmp.Or(m.InstanceID, new("")), m.ClientID, m.Host, m.assignmentText(),
		})
		if m.Idle {
			idle++
		}
	}
	for _, p := range d.Partitions {
		partitions = append(partitions, []string{
			p.Topic, fmt.Sprint(p.Partition), render.Number(p.CommittedOffset), render.Number(p.EndOffset),
			render.Number(p.Lag), *cmp.Or(p.Member, new("")),
		})
	}
	lag := "an unknown lag"
	if d.Lag != nil {
		lag = fmt.Sprint("a lag of ", *d.Lag)
	}
	page.Line("Group %s is %s, with %s and %s.", d.Name, d.State, words.Count(len(d.Members), "member"), lag)
	if d.Type == "consumer" {
		page.Line("It uses group.protocol=consumer, so the broker assigns its partitions, with the %s assignor.",
			d.Assignor)
	}
	switch held := slices.ContainsFunc(d.Holdings, func(h ext.Holding) bool { return h.Active && len(h.Holds) > 0 }); {
	case idle > 0 && held:
		page.Line("It has %s, while a growth withholds partitions from it.", words.Count(idle, "idle member"))
	case idle > 0:
		page.Line("It has %s: each partition goes to one member only.", words.Count(idle, "idle member"))
	}
	page.Table([]string{"MEMBER", "INSTANCE", "CLIENT", "HOST", "ASSIGNMENT"}, members)
	page.Table([]string{"TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"}, partitions)
	grow.HoldsText(page, d.Holdings)
}

func (m groupMember) assignmentText() string {
	if m.Idle {
		return "idle"
	}
	var parts []string
	for _, topic := range slices.Sorted(maps.Keys(m.Assignment)) {
		parts = append(parts, topic+":"+words.Ranges(m.Assignment[topic]))
	}
	return strings.Join(parts, " ")
}
