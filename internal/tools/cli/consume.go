package cli

import (
	"cmp"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/consumer"
	"github.com/partita-log/partita/internal/tools/cli/progress"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/schema"
)

type consumeFlags struct {
	group, shareGroup        string
	from, isolation          string
	partitions, show         []string
	fromBeginning, untilEnd  bool
	max                      int64
	keySeparator, nullMarker string
	searchFlags
}

func consumeCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "consume TOPIC...",
		Short: "Print or search the records of topics",
		Long: `Print a topic's records, one a line, and wait for more until Ctrl-C.

Without --group nothing is committed. With it, the members share the partitions,
each commits what it has printed, and --from applies only where the group has no commit.

With --share-group the members share each partition's records, and each accepts what it has printed.
Where such a group starts is its setting share.auto.offset.reset, by default at the end.

--key, --contains, --matches, --field, --header and --to make it a search, which has no group
and stops at the end. It says on standard error what it has read and what it has not,
and exits with 4 if it fell short.

--from and --to take:
  beginning, end
  1500                    an offset, in each partition
  -10                     the last 10 offsets of each partition
  15m, 2h30m, 7d          that long ago
  2026-01-31T09:30:00Z    a time; without a zone it is local, and a date alone is its midnight
  @1769851800000          milliseconds since 1970`,
		Example: `  partita consume orders --until-end
  partita consume orders --group billing --show partition,offset,key,assignments
  partita consume jobs --share-group workers --max 10 --show delivery-count
  partita consume orders --partition 3 --from -10
  partita consume orders --from 15m --until-end --json | jq .value
  partita consume orders --key customer-42 --show partition,offset,timestamp
  partita consume orders refunds --from 2h --to 1h --field customer.id=42 --show topic`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 && command.Flags().Changed("include") {
				return nil
			}
			return names("topic")(command, args)
		},
	}
	var f consumeFlags
	flags := command.Flags()
	flags.StringVarP(&f.group, "group", "g", "", "consume as a member of `GROUP`")
	flags.StringVar(&f.shareGroup, "share-group", "", "consume as a member of the share group `GROUP`")
	flags.StringArrayVarP(&f.partitions, "partition", "p", nil,
		"read only this `LIST` of partitions, such as 0 or 0,3-5")
	flags.StringVar(&f.from, "from", "beginning", "the `POSITION` to start at")
	flags.BoolVar(&f.fromBeginning, "from-beginning", false, "the same as --from beginning")
	flags.Int64VarP(&f.max, "max", "n", 0, "stop after `N` records")
	flags.BoolVarP(&f.untilEnd, "until-end", "e", false, "stop at the end that the topic has now")
	flags.StringVar(&f.isolation, "isolation-level", "read_uncommitted",
		"`LEVEL` read_committed leaves out aborted transactions and waits for open ones")
	flags.StringSliceVar(&f.show, "show", nil,
		"also print `FIELDS`: topic, partition, offset, delivery-count, timestamp, headers, key, assignments, or all")
	flags.StringVar(&f.keySeparator, "key-separator", "",
		"print the key, then `TEXT`, then the value (default: a tab, with --show key)")
	flags.StringVar(&f.nullMarker, "null-marker", "null", "print `TEXT` for a null key or value")
	f.declare(flags)
	command.PersistentFlags().String("schema-registry", "",
		"decode keys and values through the registry at `URL`; also $PARTITA_SCHEMA_REGISTRY")
	c := addClusterFlags(command, out)

	command.RunE = func(command *cobra.Command, args []string) error {
		settings, err := c.settings(client.Consuming)
		if err != nil {
			return err
		}
		if command.Flags().Changed("isolation-level") {
			levels := map[string]bool{"read_uncommitted": false, "read_committed": true}
			settings.Consumer.ReadCommitted, err = choose("isolation-level", f.isolation, levels)
			if err != nil {
				return err
			}
		}
		search, err := f.search(command, args, settings.Consumer, out)
		if err != nil {
			return err
		}
		search.Registry, err = openRegistry(c, settings.Registry)
		if err != nil {
			return err
		}
		defer search.Registry.Close()
		steerHeap()
		conn, err := client.Connect(command.Context(), settings)
		if err != nil {
			return err
		}
		defer conn.Close()
		signal.Ignore(syscall.SIGPIPE) // a closed pipe must leave time to commit and leave the group
		ctx, stop := untilSignal(command.Context())
		defer stop()
		for _, topic := range args {
			progress.NoteRetired(ctx, conn, out, topic, search.Partitions...)
		}
		if search.NeedsClient(settings.Consumer) {
			return consumer.Run(ctx, conn, search.Options, out)
		}
		return search.Run(ctx, conn, out)
	}
	return command
}

// openRegistry returns nil if no flag, variable or property names one.
func openRegistry(c *cluster, file client.RegistrySettings) (*schema.Registry, error) {
	secure, err := file.TLSConfig()
	if err != nil {
		return nil, err
	}
	address, origin := c.option("schema-registry")
	if address == "" && origin != "--schema-registry" {
		address = string(file.URL)
	}
	options := schema.Options{
		URL: address, TLS: secure, User: os.Getenv("PARTITA_SCHEMA_REGISTRY_USER"),
		Password: os.Getenv("PARTITA_SCHEMA_REGISTRY_PASSWORD"), Token: os.Getenv("PARTITA_SCHEMA_REGISTRY_TOKEN"),
	}
	if options.User == "" && options.Token == "" {
		options.User, options.Token = file.User, string(file.Token)
		options.Password = cmp.Or(options.Password, string(file.Password))
	}
	registry, err := schema.New(options)
	if err != nil {
		return nil, render.Invalid("%w", err)
	}
	return registry, nil
}

func (f consumeFlags) check(command *cobra.Command) error {
	given := command.Flags().Changed
	switch {
	case given("max") && f.max < 1:
		return render.Invalid("--max must be 1 or more; leave it out for no limit")
	case given("group") && f.group == "":
		return render.Invalid("--group cannot be empty; leave it out to read without a group")
	}
	return cmp.Or(atMostOne(command, "group", "share-group", "partition"), atMostOne(command, "from", "from-beginning"),
		f.checkSharing(command))
}

// checkSharing refuses the flags for what a share group's members do not decide.
func (f consumeFlags) checkSharing(command *cobra.Command) error {
	given := command.Flags().Changed
	configure := func(setting string) string {
		return "`" + words.Command("group config", "--set "+setting, f.shareGroup) + "`"
	}
	switch {
	case !given("share-group"):
		return nil
	case f.shareGroup == "":
		return render.Invalid("--share-group cannot be empty; leave it out to read without a group")
	case given("from") || given("from-beginning"):
		return render.Invalid("--from does not apply to a share group; before its first run, say where it starts "+
			"with %s, and later move it with %s",
			configure("share.auto.offset.reset=earliest"), render.Command("group reset", f.shareGroup))
	case given("isolation-level"):
		return render.Invalid("--isolation-level does not apply to a share group; set it for all members with %s",
			configure("share.isolation.level=read_committed"))
	case given("until-end"):
		return render.Invalid("--until-end does not apply to a share group, whose other members may release a "+
			"record at any time; use --max, with the lag that %s shows", render.Command("group describe", f.shareGroup))
	}
	return names("group")(command, []string{f.shareGroup})
}

// checkSharingFile does the same for a properties file. That may serve other commands too, so it gets a note
// where no record is at stake.
func checkSharingFile(file client.ConsumerSettings, out *render.Output) error {
	if file.NoCommits {
		return render.Invalid("enable.auto.commit=false cannot be kept in a share group, which accepts what it " +
			"prints; remove it from the properties file, or read without a group")
	}
	if file.From != "" || file.NoReset || file.ReadCommitted {
		out.Note("a share group ignores auto.offset.reset and isolation.level; " +
			"`partita group config` sets its share.auto.offset.reset and share.isolation.level")
	}
	return nil
}

func (f consumeFlags) options(
	command *cobra.Command, topic string, file client.ConsumerSettings, out *render.Output,
) (consumer.Options, error) {
	options := consumer.Options{
		Topic: topic, Max: f.max, UntilEnd: f.untilEnd,
		FromGiven: f.fromBeginning || command.Flags().Changed("from"),
	}
	err := f.check(command)
	if err != nil {
		return options, err
	}
	switch {
	case f.shareGroup != "":
		options.ShareGroup, err = f.shareGroup, checkSharingFile(file, out)
	case len(f.partitions) == 0:
		options.Group = cmp.Or(f.group, file.Group)
	default:
		options.Partitions, err = parsePartitions(strings.Join(f.partitions, ","))
	}
	if err != nil {
		return options, err
	}
	if file.NoReset && !options.FromGiven && options.Group == "" && f.shareGroup == "" {
		return options, render.Invalid("the file's auto.offset.reset allows a start only from a group's commits; " +
			"give --group, or --from")
	}
	if !f.fromBeginning {
		options.From, err = position.Parse(flagOrFile(command, "from", file.From), time.Now())
		if err != nil {
			return options, render.Invalid("--from: %w", err)
		}
	}
	options.Format, options.ShowAssignments, err = f.format(out)
	return options, err
}

func (f consumeFlags) format(out *render.Output) (format consumer.Format, assignments bool, err error) {
	format = consumer.Format{
		JSON: out.JSON, Escape: render.IsTerminal(out.Stdout), NullMarker: f.nullMarker,
		Key: f.keySeparator != "", KeySeparator: cmp.Or(separator(f.keySeparator), "\t"),
	}
	fields := map[string][]*bool{
		"partition": {&format.Partition}, "offset": {&format.Offset}, "timestamp": {&format.Timestamp},
		"headers": {&format.Headers}, "key": {&format.Key}, "assignments": {&assignments},
	}
	if f.shareGroup != "" {
		fields["delivery-count"] = []*bool{&format.DeliveryCount}
	} else if slices.Contains(f.show, "delivery-count") {
		return format, false, render.Invalid("only a share group counts deliveries; add --share-group")
	}
	fields["all"] = slices.Concat(slices.Collect(maps.Values(fields))...)
	fields["topic"] = []*bool{&format.Topic}
	if f.several {
		fields["all"] = append(fields["all"], &format.Topic)
	}
	for _, name := range f.show {
		switches, err := choose("show", strings.TrimSpace(name), fields)
		if err != nil {
			return format, false, err
		}
		for _, on := range switches {
			*on = true
		}
	}
	return format, assignments, nil
}
