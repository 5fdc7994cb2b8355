package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/aclspec"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func aclCommand(out *render.Output) *cobra.Command {
	acl := parentCommand("acl", "Say who may do what")
	acl.Aliases = []string{"acls"}
	c := addClusterFlags(acl, out)
	acl.AddCommand(aclAddCommand(c), aclListCommand(c), aclRemoveCommand(c))
	return acl
}

func addScopeFlags(flags *pflag.FlagSet, s *aclspec.Scope) {
	flags.SortFlags = false
	flags.StringArrayVar(&s.Topics, "topic", nil, "a topic's `NAME`, or '*' for all; repeatable")
	flags.StringArrayVar(&s.Groups, "group", nil, "a group's `NAME`, or '*' for all; repeatable")
	flags.StringArrayVar(&s.TransactionalIDs, "transactional-id", nil,
		"a transactional `ID`, or '*' for all; repeatable")
	flags.BoolVar(&s.Cluster, "cluster", false, "the cluster itself")
	flags.BoolVar(&s.Prefixed, "prefixed", false, "each name stands for all that start with it")
}

func addRequestFlags(flags *pflag.FlagSet, r *aclspec.Request) {
	flags.StringArrayVar(&r.Allow, "allow", nil,
		"allow the `PRINCIPAL`: a user's name, User:NAME, or '*' for everyone; repeatable")
	flags.StringArrayVar(&r.Deny, "deny", nil, "deny the `PRINCIPAL`, whatever else allows; repeatable")
	addScopeFlags(flags, &r.Scope)
	flags.StringSliceVar(&r.Operations, "operation", nil,
		"an `OPERATION` such as read, write, describe or all; repeatable")
	flags.BoolVar(&r.Producer, "producer", false,
		"what a producer needs: write, describe and create on topics, write and describe on transactional ids")
	flags.BoolVar(&r.Consumer, "consumer", false, "what a consumer needs: read and describe on topics, read on groups")
	flags.StringArrayVar(&r.Hosts, "host", nil, "only from this IP `ADDRESS`; repeatable")
}

func aclAddCommand(c *cluster) *cobra.Command {
	var request aclspec.Request
	command := &cobra.Command{
		Use:   "add",
		Short: "Add ACLs",
		Example: `  partita acl add --allow shop --producer --topic orders
  partita acl add --allow billing --consumer --topic orders --group billing
  partita acl add --deny '*' --operation delete --topic prod. --prefixed`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			acls, err := request.ACLs()
			if err := cmp.Or(err, request.CheckNames()); err != nil {
				return err
			}
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				added, err := aclspec.Add(ctx, conn, acls)
				awaitACLs(ctx, conn, added, len(added))
				return reportChange(c.out, "Added", added, conn.Explain("add ACLs", err))
			})
		},
	}
	addRequestFlags(command.Flags(), &request)
	return command
}

func aclListCommand(c *cluster) *cobra.Command {
	var scope aclspec.Scope
	var principals []string
	command := &cobra.Command{
		Use:   "list",
		Short: "List ACLs",
		Long:  "List ACLs. With a name, list those that apply to it, wildcards and prefixes included.",
		Example: `  partita acl list
  partita acl list --topic orders --principal billing`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			filters, err := scope.Filters(principals, true)
			if err != nil {
				return err
			}
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				acls, err := aclspec.List(ctx, conn, filters)
				if err != nil {
					return conn.Explain("list ACLs", err)
				}
				if len(acls) == 0 {
					return reportACLs(c.out, "No ACLs.", nil)
				}
				return reportACLs(c.out, "", acls)
			})
		},
	}
	addScopeFlags(command.Flags(), &scope)
	command.Flags().StringArrayVar(&principals, "principal", nil,
		"only the ACLs that name this `PRINCIPAL`; repeatable")
	return command
}

func aclRemoveCommand(c *cluster) *cobra.Command {
	var request aclspec.Request
	var principals []string
	var everything, ifExists bool
	command := &cobra.Command{
		Use:     "remove",
		Aliases: []string{"delete"},
		Short:   "Remove ACLs",
		Long: "Remove the ACLs that `acl add` adds with the same flags, " +
			"or with --all every ACL of a principal or on a name.",
		Example: `  partita acl remove --allow shop --producer --topic orders
  partita acl remove --all --principal billing`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			filters, err := removalFilters(command, request, principals, everything)
			if err != nil {
				return err
			}
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				removed, err := aclspec.Remove(ctx, conn, filters)
				if err == nil && len(removed) == 0 && !ifExists {
					err = errors.New("none matches; `partita acl list` shows those that exist")
				}
				awaitACLs(ctx, conn, removed, 0)
				return reportChange(c.out, "Removed", removed, conn.Explain("remove ACLs", err))
			})
		},
	}
	flags := command.Flags()
	addRequestFlags(flags, &request)
	flags.BoolVar(&everything, "all", false,
		"remove every ACL, allowing or denying, that has the --principal and the names given")
	flags.StringArrayVar(&principals, "principal", nil, "with --all, the `PRINCIPAL` whose ACLs go; repeatable")
	flags.BoolVar(&ifExists, "if-exists", false, "succeed even if there is nothing to remove")
	return command
}

func removalFilters(
	command *cobra.Command, request aclspec.Request, principals []string, everything bool,
) ([]aclspec.ACL, error) {
	if !everything {
		if len(principals) > 0 {
			return nil, render.Invalid("--principal needs --all; to remove single ACLs, use --allow or --deny")
		}
		return request.ACLs()
	}
	for _, flag := range []string{"allow", "deny", "operation", "producer", "consumer", "host"} {
		if err := atMostOne(command, "all", flag); err != nil {
			return nil, err
		}
	}
	if len(principals)+len(request.Topics)+len(request.Groups)+len(request.TransactionalIDs) == 0 && !request.Cluster {
		return nil, render.Invalid("--all needs --principal, --topic, --group, --transactional-id or --cluster")
	}
	return request.Filters(principals, false)
}

// awaitACLs waits until a broker has the wanted number of these ACLs.
func awaitACLs(ctx context.Context, conn *client.Conn, acls []aclspec.ACL, want int) {
	conn.AwaitChange(ctx, func() (bool, error) {
		found, err := aclspec.List(ctx, conn, acls)
		return len(found) == want, err
	})
}

// reportChange shows what was changed, even beside an error.
func reportChange(out *render.Output, verb string, acls []aclspec.ACL, err error) error {
	if err != nil && len(acls) == 0 {
		return err
	}
	return cmp.Or(err, reportACLs(out, verb+" "+words.Count(len(acls), "ACL")+".", acls))
}

type aclRow struct {
	Principal    string `json:"principal"`
	Permission   string `json:"permission"`
	Operation    string `json:"operation"`
	ResourceType string `json:"resource_type"`
	Pattern      string `json:"pattern"`
	Name         string `json:"name"`
	Host         string `json:"host"`
}

func reportACLs(out *render.Output, heading string, acls []aclspec.ACL) error {
	rows, cells := make([]aclRow, len(acls)), make([][]string, len(acls))
	for i, a := range acls {
		r := aclRow{
			a.Principal, aclspec.Word(a.Permission), aclspec.Word(a.Operation), aclspec.Word(a.Type),
			aclspec.Word(a.Pattern), a.Name, a.Host,
		}
		rows[i] = r
		cells[i] = []string{r.Principal, r.Permission, r.Operation, r.ResourceType, r.Pattern, r.Name, r.Host}
	}
	return render.Report(out, map[string][]aclRow{"acls": rows}, func(page *render.Page) {
		if heading != "" {
			page.Line("%s", heading)
		}
		page.Table([]string{"PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "PATTERN", "NAME", "HOST"}, cells)
	})
}
