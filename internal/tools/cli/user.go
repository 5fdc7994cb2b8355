package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func userCommand(out *render.Output) *cobra.Command {
	user := parentCommand("user", "Manage the users who log in with SASL")
	user.Aliases = []string{"users"}
	c := addClusterFlags(user, out)
	user.AddCommand(userCreateCommand(c), userPasswordCommand(c), userListCommand(c), userDeleteCommand(c))
	return user
}

var errNoUser = errors.New("there is no such user; `partita user list` shows those that exist")

type userSummary struct {
	Name        string              `json:"name"`
	Credentials []credentialSummary `json:"credentials"`
}

type credentialSummary struct {
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

func summarizeUser(name string, credentials client.Credentials) userSummary {
	user := userSummary{Name: name}
	for _, mechanism := range slices.Sorted(maps.Keys(credentials)) {
		user.Credentials = append(user.Credentials, credentialSummary{mechanism.String(), credentials[mechanism]})
	}
	return user
}

func (u userSummary) mechanisms(separator string) string {
	var names []string
	for _, credential := range u.Credentials {
		names = append(names, credential.Mechanism)
	}
	return strings.Join(names, separator)
}

func userCreateCommand(c *cluster) *cobra.Command {
	var flags newPassword
	var ifNotExists bool
	command := &cobra.Command{
		Use:   "create USER",
		Short: "Create a user",
		Example: `  partita user create shop
  partita user create shop --password-file shop.password`,
	}
	flags.declare(command, "both")
	command.Flags().BoolVar(&ifNotExists, "if-not-exists", false, "succeed, and change nothing, if the user exists")
	command.RunE = func(command *cobra.Command, args []string) error {
		name := args[0]
		if strings.HasPrefix(name, "User:") {
			return render.Invalid("User: belongs before a name only in ACLs; leave it out")
		}
		password, wanted, err := flags.read(command, c.out, name)
		if err != nil {
			return err
		}
		return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
			users, err := conn.Users(ctx, name)
			has, exists := users[name]
			if err == nil && !exists {
				has, err = wanted, conn.SetUser(ctx, name, nil, wanted, password)
			} else if err == nil && !ifNotExists {
				err = fmt.Errorf("it exists; change its password with %s", render.Command("user set-password", name))
			}
			if err != nil {
				return conn.Explain(fmt.Sprintf("create user %q", name), err)
			}
			return reportCreatedUser(c.out, summarizeUser(name, has), !exists)
		})
	}
	return command
}

func reportCreatedUser(out *render.Output, user userSummary, created bool) error {
	type creation struct {
		userSummary
		Created bool `json:"created"`
	}
	return render.Report(out, creation{user, created}, func(page *render.Page) {
		if created {
			page.Line("Created user %s for %s.", user.Name, user.mechanisms(" and "))
		} else {
			page.Line("User %s exists, and keeps its password.", user.Name)
		}
	})
}

func userPasswordCommand(c *cluster) *cobra.Command {
	var flags newPassword
	command := &cobra.Command{
		Use:     "set-password USER",
		Short:   "Change a user's password",
		Long:    "Change a user's password, for every mechanism. Clients that are logged in stay so.",
		Example: `  partita user set-password shop --password-file shop.password`,
	}
	flags.declare(command, "those that the user has")
	command.RunE = func(command *cobra.Command, args []string) error {
		name := args[0]
		password, wanted, err := flags.read(command, c.out, name)
		if err != nil {
			return err
		}
		return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
			users, err := conn.Users(ctx, name)
			has, exists := users[name]
			for mechanism := range wanted {
				if has[mechanism] == 0 && flags.mechanism == "" {
					delete(wanted, mechanism)
				} else if !command.Flags().Changed("iterations") {
					wanted[mechanism] = max(has[mechanism], minIterations)
				}
			}
			if err == nil && exists {
				err = conn.SetUser(ctx, name, has, wanted, password)
			} else if err == nil {
				err = errNoUser
			}
			if err != nil {
				return conn.Explain(fmt.Sprintf("set the password of user %q", name), err)
			}
			user := summarizeUser(name, wanted)
			return render.Report(c.out, user, func(page *render.Page) {
				page.Line("Set the password of user %s for %s.", name, user.mechanisms(" and "))
			})
		})
	}
	return command
}

func userListCommand(c *cluster) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List users",
		Args:  noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				users, err := conn.Users(ctx)
				if err != nil {
					return conn.Explain("list users", err)
				}
				summaries, rows := []userSummary{}, [][]string{}
				for _, name := range slices.Sorted(maps.Keys(users)) {
					user := summarizeUser(name, users[name])
					summaries, rows = append(summaries, user), append(rows, []string{name, user.mechanisms(",")})
				}
				return render.Report(c.out, map[string][]userSummary{"users": summaries}, func(page *render.Page) {
					page.Table([]string{"USER", "MECHANISMS"}, rows)
					if len(rows) == 0 {
						page.Line("No users. Create one with `partita user create`.")
					}
				})
			})
		},
	}
}

func userDeleteCommand(c *cluster) *cobra.Command {
	var ifExists bool
	command := &cobra.Command{
		Use:     "delete USER...",
		Short:   "Delete users",
		Long:    "Delete users. Their ACLs stay, and clients that are logged in stay so.",
		Example: `  partita user delete shop`,
		Args:    names("user"),
		RunE: func(command *cobra.Command, args []string) error {
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				return deleteEach(c.out, "user", args, func(name string) (bool, error) {
					users, err := conn.Users(ctx, name)
					has, exists := users[name]
					if err == nil && exists {
						err = conn.SetUser(ctx, name, has, nil, "")
					} else if err == nil && !ifExists {
						err = errNoUser
					}
					return exists && err == nil, conn.Explain(fmt.Sprintf("delete user %q", name), err)
				})
			})
		},
	}
	command.Flags().BoolVar(&ifExists, "if-exists", false, "pass over users that do not exist")
	return command
}
