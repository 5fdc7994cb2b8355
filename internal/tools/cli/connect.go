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
	flags.String("command-config", "",
		"a Java or librdkafka client's properties `FILE`, such as kcat.conf; also $PARTITA_COMMAND_CONFIG")
	flags.String("command-config-format", "",
		"the `CLIENT` that this file is for, java or librdkafka (default: its content tells)")
	flags.DurationVar(&c.timeout, "timeout", defaultTimeout, "how long to wait for the cluster to answer")
	flags.BoolVar(&out.JSON, "json", false, "print JSON")
	addSecurityFlags(flags)
	return c
}

// loadFile reads the properties file, if one is named.
func (c *cluster) loadFile() (settings client.Settings, err error) {
	file, origin := c.option("command-config")
	if file == "" && origin != "--command-config" {
		return settings, nil
	}
	dialect := client.Either
	if format, _ := c.option("command-config-format"); format != "" {
		dialects := map[string]client.Dialect{"java": client.Java, "librdkafka": client.Librdkafka}
		dialect, err = choose("command-config-format", format, dialects)
		if err != nil {
			return settings, err
		}
	}
	settings, err = client.LoadFile(file, dialect)
	if len(settings.Ignored) > 0 {
		c.out.Note("these properties in %q have no effect here: %s", file, strings.Join(settings.Ignored, ", "))
	}
	return settings, err
}

// overrides reports whether the user has set a flag, or the variable of one for connecting.
func (c *cluster) overrides(name string) bool {
	flag := c.command.Flag(name)
	hasVariable := name == "brokers" || strings.HasPrefix(name, "tls-") || strings.HasPrefix(name, "sasl-")
	return flag != nil && flag.Changed || hasVariable && os.Getenv(variableOf(name)) != ""
}

// settings merges the sources: flags beat the environment, which beats the file.
// Only the properties for connecting, and for these uses, can stop the command.
func (c *cluster) settings(uses ...client.Use) (client.Settings, error) {
	settings, err := c.loadFile()
	if err != nil {
		return settings, err
	}
	given := c.command.PersistentFlags().Changed
	if given("timeout") || settings.Timeout == 0 {
		settings.Timeout = c.timeout
	}
	if settings.Timeout <= 0 {
		return settings, render.Invalid("--timeout must be above zero, such as 10s")
	}
	if err := c.secure(&settings.Security); err != nil {
		return settings, err
	}
	if err := settings.Objection(c.overrides, uses...); err != nil {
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
