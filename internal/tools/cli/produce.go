package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/producer"
	"github.com/partita-log/partita/internal/tools/cli/progress"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

type produceFlags struct {
	keySeparator, key, nullMarker  string
	headers                        []string
	partition                      int32
	partitioner, compression, acks string

	fromJSON, keepPartition, asLines bool
}

func produceCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Send lines from standard input to a topic",
		Long: `Send each line of standard input to a topic as one record.

A key goes to the partition that Java's producer would choose. Records without
a key are dealt out to the partitions in turn. Success means that the cluster
has acknowledged every line.

With --from-json each line is a whole record, as "partita consume --json" writes it.`,
		Example: `  echo hello | partita produce greetings
  partita produce orders --key-separator : < orders.txt
  partita produce logs --header host=web-1 --compression zstd < app.log
  echo 'user-1:NULL' | partita produce users --key-separator : --null-marker NULL    # a tombstone
  partita consume orders --until-end --json | partita produce orders-copy --from-json`,
		Args: oneName("topic"),
	}
	var f produceFlags
	flags := command.Flags()
	flags.StringVar(&f.keySeparator, "key-separator", "",
		"split each line into key and value at the first `TEXT`; \\t is a tab")
	flags.StringVarP(&f.key, "key", "k", "", "give every record this `KEY`")
	flags.StringVar(&f.nullMarker, "null-marker", "",
		"send a key or value equal to `TEXT` as null; a null value is a tombstone")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "add the header `KEY=VALUE` to every record; repeatable")
	flags.Int32VarP(&f.partition, "partition", "p", 0, "send every record to partition `N`")
	flags.StringVar(&f.partitioner, "partitioner", "hash",
		"place records by this `RULE`: hash, or round-robin, which ignores keys")
	flags.StringVarP(&f.compression, "compression", "z", "none",
		"compress with `CODEC`: none, gzip, snappy, lz4 or zstd")
	flags.StringVar(&f.acks, "acks", "all", "wait for this many `REPLICAS`: all, 1 or 0")
	flags.BoolVar(&f.fromJSON, "from-json", false,
		"read records as consume --json writes them, with their keys, headers and timestamps")
	flags.BoolVar(&f.keepPartition, "keep-partition", false,
		"with --from-json, send each record to the partition that it names")
	flags.BoolVar(&f.asLines, "as-lines", false, "store each line as it is, even if consume --json wrote it")
	c := addClusterFlags(command, out)

	command.RunE = func(command *cobra.Command, args []string) error {
		steerHeap() // before connecting brings on the first collection
		settings, err := c.settings(client.Producing, client.Placing)
		if err != nil {
			return err
		}
		options, err := f.options(command, args[0], settings.Producer)
		if err != nil {
			return err
		}
		notePlacement(command, settings, out)
		conn, err := client.Connect(command.Context(), settings)
		if err != nil {
			return err
		}
		defer conn.Close()
		return produce(command, conn, options, out)
	}
	return command
}

// notePlacement speaks up where keys may not go where the file's own client would put them.
func notePlacement(command *cobra.Command, settings client.Settings, out *render.Output) {
	given := command.Flags().Changed
	if settings.Dialect == client.Librdkafka && settings.Producer.Placement == nil &&
		(given("key") || given("key-separator") || given("from-json")) &&
		!given("partition") && !given("partitioner") && !given("keep-partition") {
		out.Note("keys go where Java puts them; " +
			"for librdkafka's default, add partitioner=consistent_random to the file")
	}
}

func produce(command *cobra.Command, conn *client.Conn, options producer.Options, out *render.Output) error {
	input, interactive := io.Reader(os.Stdin), render.IsTerminal(os.Stdin)
	options.BeforeCreating = func() (err error) {
		if !interactive {
			input, err = options.Format.Preview(input)
		}
		return err
	}
	sender, err := producer.New(command.Context(), conn, options, out)
	if err != nil {
		return err
	}
	defer sender.Close()
	if options.Partition != nil {
		progress.NoteRetired(command.Context(), conn, out, options.Topic, *options.Partition)
	}
	ctx, stop := untilSignal(command.Context())
	defer stop()
	if interactive {
		out.Note("each line that you type goes to topic %q; end with Ctrl-D", options.Topic)
	}

	delivered, err := sender.Send(ctx, input)
	// At a keyboard Ctrl-C is a way to finish. Elsewhere it leaves input unsent, and a script must know.
	if err != nil && (!interactive || !errors.Is(err, producer.ErrInterrupted)) {
		return fmt.Errorf("%w (%s delivered)", err, words.Count(delivered, "record"))
	}
	result := struct {
		Topic     string `json:"topic"`
		Delivered int    `json:"delivered"`
	}{options.Topic, delivered}
	return render.Report(out, result, func(page *render.Page) {
		page.Line("Delivered %s to topic %s.", words.Count(delivered, "record"), options.Topic)
	})
}

var (
	partitioners = map[string]client.Placement{"hash": {}, "round-robin": {IgnoreKeys: true}}
	ackLevels    = map[string]int16{"all": -1, "-1": -1, "1": 1, "0": 0}
	batchCodecs  = map[string]batch.Codec{
		"none": batch.None, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd,
	}
)

func (f produceFlags) options(
	command *cobra.Command, topic string, file client.ProducerSettings,
) (producer.Options, error) {
	options := producer.Options{Topic: topic}
	if command.Flags().Changed("partition") {
		options.Partition = &f.partition
	}
	placement, partitionerErr := choose("partitioner", f.partitioner, partitioners)
	if file.Placement != nil && !command.Flags().Changed("partitioner") {
		placement = *file.Placement
	}
	options.Placement = placement
	var formatErr, acksErr, codecErr error
	options.Format, formatErr = f.format(command)
	options.Acks, acksErr = choose("acks", flagOrFile(command, "acks", file.Acks), ackLevels)
	codec := flagOrFile(command, "compression", file.Compression)
	options.Compression, codecErr = choose("compression", codec, batchCodecs)
	placingErr := atMostOne(command, "partition", "partitioner", "keep-partition")
	return options, cmp.Or(placingErr, formatErr, partitionerErr, acksErr, codecErr)
}

func (f produceFlags) format(command *cobra.Command) (producer.Format, error) {
	given := command.Flags().Changed
	format := producer.Format{
		KeySeparator: separator(f.keySeparator),
		Envelopes:    f.fromJSON, KeepPartition: f.keepPartition, AsLines: f.asLines,
	}
	if f.keepPartition && !f.fromJSON {
		return format, render.Invalid("--keep-partition needs --from-json, whose lines name their partitions")
	}
	if given("key-separator") && f.keySeparator == "" {
		return format, render.Invalid("--key-separator cannot be empty; leave it out for lines without keys")
	}
	if given("key") {
		format.Key = []byte(f.key)
	}
	if given("null-marker") {
		format.NullMarker = &f.nullMarker
	}
	headers, err := parsePairs("header", f.headers)
	for _, header := range headers {
		format.Headers = append(format.Headers, kmsg.Header{Key: header.key, Value: []byte(header.value)})
	}
	return format, cmp.Or(err, atMostOne(command, "key", "key-separator", "from-json"),
		atMostOne(command, "from-json", "null-marker"), atMostOne(command, "from-json", "as-lines"))
}
