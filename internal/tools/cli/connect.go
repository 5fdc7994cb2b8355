package cli

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	defaultBrokers  = "127.0.0.1:9092"
	brokersVariable = "PARTITA_BROKERS"
	defaultTimeout  = 30 * time.Second
)

// cluster holds the flags that every client command takes.
type cluster struct {
	command *cobra.Command
	out     *render.Output

	brokers string
	timeout time.Duration
}

// addClusterFlags declares them on command, for it and its subcommands.
func addClusterFlags(command *cobra.Command, out *render.Output) *cluster {
	c := &cluster{command: command, out: out}
	flags := command.PersistentFlags()
	flags.StringVarP(&c.brokers, "brokers", "b", defaultBrokers,
		"`HOST:PORT` of a broker, or several with commas; also $"+brokersVariable)
	flags.String("command-config", "", "a Java client's properties `FILE`; also $PARTITA_COMMAND_CONFIG")
	flags.DurationVar(&c.timeout, "timeout", defaultTimeout, "how long to wait for the cluster to answer")
	flags.BoolVar(&out.JSON, "json", false, "print JSON")
	addSecurityFlags(flags)
	return c
}

// settings merges the sources: flags beat the environment, which beats the file.
func (c *cluster) settings() (settings client.Settings, err error) {
	given := c.command.PersistentFlags().Changed
	if file, _ := c.option("command-config"); file != "" || given("command-config") {
		settings, err = client.LoadFile(file)
		if err != nil {
			return settings, err
		}
		if len(settings.Ignored) > 0 {
			c.out.Note("these properties in %q have no effect here: %s", file, strings.Join(settings.Ignored, ", "))
		}
	}
	if given("timeout") || settings.Timeout == 0 {
		settings.Timeout = c.timeout
	}
	if settings.Timeout <= 0 {
		return settings, render.Invalid("--timeout must be above zero, such as 10s")
	}
	if err := c.secure(&settings.Security); err != nil {
		return settings, err
	}

	list, origin := c.brokers, "--brokers"
	if !given("brokers") {
		variable := os.Getenv(brokersVariable)
		if variable == "" && settings.Brokers != nil {
			return settings, nil
		}
		list, origin = cmp.Or(variable, defaultBrokers), brokersVariable
	}
	settings.Brokers, err = client.ParseBrokers(list)
	if err != nil {
		return settings, render.Invalid("%s: %w", origin, err)
	}
	return settings, nil
}

// do connects, and gives job the length of the timeout.
func (c *cluster) do(ctx context.Context, job func(context.Context, *client.Conn) error) error {
	settings, err := c.settings()
	if err != nil {
		return err
	}
	conn, err := client.Connect(ctx, settings)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	return job(ctx, conn)
}
