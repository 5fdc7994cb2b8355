package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func groupCommand(out *render.Output) *cobra.Command {
	group := parentCommand("group", "Inspect, rewind, release and delete consumer groups")
	group.Aliases = []string{"groups"}
	c := addClusterFlags(group, out)
	group.AddCommand(groupListCommand(c), groupDescribeCommand(c), groupResetCommand(c), groupReleaseCommand(c),
		groupDeleteCommand(c))
	return group
}

// foundGroup is a group with its lag. Its type is the protocol of its members: classic or consumer.
type foundGroup struct {
	kadm.DescribedGroupLag
	groupType string
}

// typeOf fills in for brokers before Kafka 3.8, which have only one type and do not name it.
func typeOf(group kadm.ListedGroup) string {
	return strings.ToLower(cmp.Or(group.GroupType, "classic"))
}

// lookUpGroup describes a group with its lag, or returns nil if there is none of that name.
// Brokers differ in how they describe an unknown group, but agree on the list.
func lookUpGroup(ctx context.Context, conn *client.Conn, name string) (*foundGroup, error) {
	action := fmt.Sprintf("look up group %q", name)
	listed, err := conn.Admin.ListGroups(ctx)
	if _, exists := listed[name]; !exists {
		return nil, conn.Explain(action, err)
	}
	lags, err := conn.Admin.Lag(ctx, name)
	group := lags[name]
	if err == nil {
		err = group.Error()
	}
	return &foundGroup{group, typeOf(listed[name])}, conn.Explain(action, err)
}

func groupListCommand(c *cluster) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List groups with their state and lag",
		Example: `  partita group list
  partita group list --json | jq '.groups[] | select(.lag > 1000)'`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				groups, err := listGroups(ctx, conn)
				if err != nil {
					return err
				}
				return reportGroups(c.out, groups)
			})
		},
	}
}

func listGroups(ctx context.Context, conn *client.Conn) ([]groupSummary, error) {
	summaries := []groupSummary{}
	listed, err := conn.Admin.ListGroups(ctx)
	if err != nil || len(listed) == 0 {
		return summaries, conn.Explain("list groups", err)
	}
	lags, err := conn.Admin.Lag(ctx, listed.Groups()...)
	if err != nil {
		return nil, conn.Explain("describe the groups", err)
	}
	for _, group := range listed.Sorted() {
		// A kind of group that has no lag, or one deleted just now, still gets its line.
		summary := groupSummary{Name: group.Group, Type: typeOf(group), State: group.State, Topics: []string{}}
		if lag, ok := lags[group.Group]; ok && lag.Error() == nil {
			summary = describeGroup(foundGroup{lag, summary.Type}).groupSummary
		}
		summaries = append(summaries, summary)
	}
	return summaries, nil
}

func reportGroups(out *render.Output, groups []groupSummary) error {
	return render.Report(out, map[string][]groupSummary{"groups": groups}, func(page *render.Page) {
		if len(groups) == 0 {
			out.Note("there are no groups yet; `partita consume --group` starts one")
		}
		rows := make([][]string, len(groups))
		for i, group := range groups {
			rows[i] = []string{
				group.Name, group.Type, group.State, render.Number(group.MemberCount), render.Number(group.Lag),
				strings.Join(group.Topics, ","),
			}
		}
		page.Table([]string{"GROUP", "TYPE", "STATE", "MEMBERS", "LAG", "TOPICS"}, rows)
	})
}

func groupDeleteCommand(c *cluster) *cobra.Command {
	return &cobra.Command{
		Use:     "delete GROUP...",
		Short:   "Delete groups that have no members, with their commits",
		Example: `  partita group delete billing-test`,
		Args:    names("group"),
		RunE: func(command *cobra.Command, args []string) error {
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				return deleteEach(c.out, "group", args, func(name string) (bool, error) {
					_, err := conn.Admin.DeleteGroup(ctx, name)
					return err == nil, conn.Explain(fmt.Sprintf("delete group %q", name), err)
				})
			})
		},
	}
}
