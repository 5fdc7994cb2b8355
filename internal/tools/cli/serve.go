package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/base/memory"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/storage/datadir"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// settingFlags are the flags of serve that stand for one setting each. Their
// defaults belong to the settings, so that a file or a variable can change them.
var settingFlags = []struct {
	flag, setting, usage string
	listener             bool
}{
	{flag: "data", setting: "log.dirs", usage: "keep the data in `DIR` (default ./partita-data)"},
	{
		flag: "listen", setting: "listeners", listener: true,
		usage: "serve Kafka clients on `HOST:PORT`, or on listeners such as SASL_SSL://HOST:PORT (default " +
			defaultBrokers + ")",
	},
	{
		flag: "advertise", setting: "advertised.listeners", listener: true,
		usage: "tell clients to connect to `HOST:PORT` (default: the listening address)",
	},
	{flag: "http", setting: "http.listener", usage: "serve HTTP on `HOST:PORT`, or off (default 127.0.0.1:9080)"},
	{
		flag: "node-id", setting: "node.id",
		usage: "this node's `ID`: a number, a name that ends in one, or the word hostname (default 1)",
	},
	{flag: "rack", setting: "broker.rack", usage: "the `NAME` of this node's rack or zone"},
	{
		flag: "peers", setting: "cluster.peers",
		usage: "found a cluster of the nodes `ID@HOST:PORT,...`; give each the same list",
	},
	{
		flag: "join", setting: "cluster.join",
		usage: "join the cluster that has nodes at the cluster ports `HOST:PORT,...`",
	},
	{
		flag: "cluster-listen", setting: "cluster.listener",
		usage: "serve other nodes on `HOST:PORT` (default: this node's entry in --peers)",
	},
	{
		flag: "cluster-advertise", setting: "cluster.advertised.listener",
		usage: "tell other nodes to connect to `HOST:PORT` (default: that entry, or the listening address)",
	},
}

func serveCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: `Run a broker until SIGTERM or Ctrl-C, logging to standard error.

Settings have Kafka's names. Flags beat PARTITA_* variables, such as
PARTITA_NUM_PARTITIONS for num.partitions. Then come the KAFKA_* variables of
Kafka's images, and last the --config file.`,
		Example: `  partita serve
  partita serve --data /var/lib/partita --listen 0.0.0.0:9092 --advertise kafka.example.com:9092
  partita serve --config server.properties --set log.retention.hours=24`,
		Args: noArgs,
	}
	flags := command.Flags()
	flags.SortFlags = false
	for _, f := range settingFlags {
		flags.String(f.flag, "", f.usage)
	}
	file := flags.String("config", "", "read settings from `FILE`, such as Kafka's server.properties")
	set := flags.StringArray("set", nil, "give a setting as `KEY=VALUE`; repeatable")
	recoverQuorum := flags.Bool("recover-quorum", false,
		"go on as the only member of a cluster whose majority is lost for good; this may lose data")
	rejoin := flags.Bool("rejoin", false,
		"join anew, keeping the partitions' data, if the cluster was recovered without this node")
	restore := flags.Bool("restore", false,
		"on empty data directories, bring back the cluster in the bucket of remote.storage.url, and take that over")
	leaveBucket := flags.Bool("leave-bucket", false,
		"give up the cluster's bucket, for none or for the one in remote.storage.url, unless that would lose records")
	reclaimBucket := flags.Bool("reclaim-bucket", false,
		"take back a bucket that has later metadata than this cluster; what only that names is lost")
	mendTables := flags.Bool("mend-tables", false,
		"put back a damaged page of metadata.db or manifest.db, if a start has asked for that")
	levelName := flags.String("log-level", "info", "log at this `LEVEL` and above: debug, info, warn or error")
	format := flags.String("log-format", "text", "write the log in this `FORMAT`: text or json")
	profiles := flags.Bool("pprof", false, "serve Go's profiles at /debug/pprof/ on the HTTP port, without a login")

	command.RunE = func(command *cobra.Command, _ []string) error {
		logger, err := openLog(out, *levelName, *format)
		if err != nil {
			return err
		}
		settings, err := loadSettings(command, *file, *set)
		if err != nil {
			return err
		}
		if *profiles && settings.Resolve(nil, nil).HTTPListen == "" {
			return render.Invalid("--pprof needs the HTTP port, which is off; give it an address with --http")
		}
		settings.Report(logger)
		return serve(command.Context(), out, node.Options{
			Settings: settings, Logger: logger, RecoverQuorum: *recoverQuorum, Rejoin: *rejoin, MendTables: *mendTables,
			Restore: *restore, LeaveBucket: *leaveBucket, ReclaimBucket: *reclaimBucket,
			Instruments: instruments(*profiles),
		})
	}
	command.MarkFlagsMutuallyExclusive("recover-quorum", "rejoin")
	command.MarkFlagsMutuallyExclusive("recover-quorum", "restore")
	command.MarkFlagsMutuallyExclusive("restore", "leave-bucket", "reclaim-bucket")
	return command
}

func loadSettings(command *cobra.Command, file string, set []string) (*config.Static, error) {
	if command.Flags().Changed("config") && file == "" {
		return nil, render.Invalid("--config cannot be empty; name a file, or leave it out")
	}
	pairs, err := parsePairs("set", set)
	if err != nil {
		return nil, err
	}
	var assignments []config.Assignment
	for _, setting := range pairs {
		assignments = append(assignments, config.Assignment{Name: setting.key, Value: setting.value, Origin: "--set"})
	}
	for _, f := range settingFlags {
		flag := command.Flag(f.flag)
		if !flag.Changed {
			continue
		}
		assignment := config.Assignment{Name: f.setting, Value: flag.Value.String(), Origin: "--" + f.flag}
		if f.listener {
			assignment = config.ListenerShorthand(assignment.Name, assignment.Value, assignment.Origin)
		}
		assignments = append(assignments, assignment)
	}
	settings, err := config.Load(config.Sources{File: file, Environ: os.Environ(), Flags: assignments})
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		err = errorList(several.Unwrap())
	}
	if err != nil {
		return nil, render.Invalid("%w", err)
	}
	return settings, checkDisplacedData(settings)
}

// checkDisplacedData keeps a variable that was meant for Kafka from starting the node afresh beside its data.
func checkDisplacedData(settings *config.Static) error {
	displaced, chosen := settings.DisplacedDataDir(), settings.Resolve(nil, nil).DataDir
	if displaced == "" || !datadir.Exists(displaced) || datadir.Exists(chosen) {
		return nil
	}
	return render.Invalid("a KAFKA_ variable sets log.dirs to %q, which has no data, but %q has; "+
		"remove the variable, or choose one of them with --data", chosen, displaced)
}

func serve(ctx context.Context, out *render.Output, options node.Options) error {
	signal.Ignore(syscall.SIGPIPE) // losing the reader of its log must not end a broker
	memory.HonourContainer()
	batch.FitInto(memory.Limit())
	steerHeap()
	ctx, stop := untilSignal(ctx)
	defer stop()
	broker, err := node.Start(ctx, options)
	if errors.Is(err, context.Canceled) {
		return nil // asked to stop while starting
	} else if err != nil {
		return err
	}
	if restored := broker.Restored(); restored != nil {
		// The log has it too, so a broker need not stop for want of a reader.
		_ = render.Report(out, restored, func(page *render.Page) {
			for _, line := range restored.Sentences() {
				page.Line("%s", line)
			}
		})
	}
	select {
	case <-ctx.Done():
	case <-broker.Done():
	}
	return broker.Stop()
}
