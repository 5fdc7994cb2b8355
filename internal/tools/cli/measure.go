package cli

import (
	"cmp"
	"fmt"
	"math"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/perf"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const (
	maxMeasuredRecord   = 16 * units.MiB
	maxMeasuredDuration = 30 * time.Minute
)

type measureFlags struct {
	recordSize, batchSize, maxData string
	acks, compression              string
	replicas                       int16
	duration                       time.Duration
}

func measureCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "measure",
		Short: "Measure how fast one partition is written and read",
		Long: `Measure how fast one partition of a cluster is written and read, for partita plan.

It writes made-up records to a scratch topic as fast as it can, reads them back,
and deletes the topic, also when interrupted. That loads the cluster for a few
seconds. Run it where your clients will run, because the network counts.`,
		Example: `  partita measure --record-size 2KB --compression zstd
  partita measure --json > rates.json && partita plan --measured rates.json --throughput 300MB/s`,
		Args: noArgs,
	}
	var f measureFlags
	flags := command.Flags()
	flags.StringVar(&f.recordSize, "record-size", "1KB", "`SIZE` of a record")
	flags.StringVar(&f.batchSize, "batch-size", "1MB", "largest `SIZE` of a batch; Java's default is 16KiB")
	flags.StringVar(&f.acks, "acks", "all", "wait for this many `REPLICAS`: all, 1 or 0")
	flags.StringVarP(&f.compression, "compression", "z", "none",
		"compress with `CODEC`: none, gzip, snappy, lz4 or zstd")
	flags.Int16VarP(&f.replicas, "replicas", "r", 0, "`N` copies of the partition (default: the cluster's)")
	flags.DurationVar(&f.duration, "duration", 10*time.Second, "how long to write at most, and then to read")
	flags.StringVar(&f.maxData, "max-data", "1GB", "`SIZE` of the records to write at most")
	c := addClusterFlags(command, out)

	command.RunE = func(command *cobra.Command, _ []string) error {
		settings, err := c.settings(client.Producing)
		if err != nil {
			return err
		}
		f.acks = strings.ToLower(flagOrFile(command, "acks", settings.Producer.Acks))
		f.compression = strings.ToLower(flagOrFile(command, "compression", settings.Producer.Compression))
		options, err := f.options(command)
		if err != nil {
			return err
		}
		conn, err := client.Connect(command.Context(), settings)
		if err != nil {
			return err
		}
		defer conn.Close()
		// A closed terminal or pipe must not leave the topic behind either.
		signal.Ignore(syscall.SIGPIPE)
		ctx, stop := untilSignal(command.Context())
		defer stop()
		ctx, stopHangups := signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stopHangups()
		result, err := perf.Run(ctx, conn, out, options)
		if err != nil {
			return err
		}
		m := f.measurement(options, result)
		return render.Report(out, m, m.write)
	}
	return command
}

func (f measureFlags) options(command *cobra.Command) (perf.Options, error) {
	options := perf.Options{Replicas: f.replicas, Duration: f.duration}
	if !command.Flags().Changed("replicas") {
		options.Replicas = clusterDefault
	} else if f.replicas < 1 {
		return options, render.Invalid("--replicas must be 1 or more")
	}
	if f.duration <= 0 || f.duration > maxMeasuredDuration {
		return options, render.Invalid("--duration must be above zero and at most 30m, such as 10s")
	}
	record, recordErr := measuredSize("record-size", f.recordSize, maxMeasuredRecord)
	batch, batchErr := measuredSize("batch-size", f.batchSize, maxMeasuredRecord)
	data, dataErr := measuredSize("max-data", f.maxData, 1<<40)
	options.RecordBytes = int(record)
	options.BatchBytes = int(batch)
	options.MaxBytes = data
	var acksErr, codecErr error
	options.Acks, acksErr = choose("acks", f.acks, measuredAcks)
	options.Compression, codecErr = choose("compression", f.compression, codecs)
	return options, cmp.Or(recordErr, batchErr, dataErr, acksErr, codecErr)
}

func measuredSize(flag, text string, most units.Bytes) (int64, error) {
	size, err := units.DecimalPoint.Size(text)
	if err != nil {
		return 0, render.Invalid("--%s %.60q %w", flag, text, err)
	} else if size > most {
		return 0, render.Invalid("--%s can be at most %s", flag, most.Binary())
	}
	return int64(math.Round(float64(size))), nil
}

// measurement is the result in JSON, which plan reads back. Rates are before compression.
type measurement struct {
	RecordBytes      int            `json:"record_bytes"`
	Acks             string         `json:"acks"`
	Compression      string         `json:"compression"`
	CompressionRatio float64        `json:"compression_ratio"`
	Replicas         int            `json:"replication_factor"`
	Producer         measuredPass   `json:"producer"`
	Consumer         measuredPass   `json:"consumer"`
	Plan             measuredFields `json:"plan"`
}

type measuredPass struct {
	BytesPerSecond   float64 `json:"bytes_per_second"`
	RecordsPerSecond float64 `json:"records_per_second"`
	Records          int64   `json:"records"`
	Seconds          float64 `json:"seconds"`
}

// measuredFields are fields of a plan, spelled as it takes them.
type measuredFields struct {
	RecordSize   string `json:"record_size"`
	ProducerRate string `json:"producer_rate"`
	ConsumerRate string `json:"consumer_rate"`
}

func (f measureFlags) measurement(options perf.Options, result perf.Result) measurement {
	pass := func(p perf.Pass) measuredPass {
		rate := float64(p.Records) / p.Elapsed.Seconds()
		return measuredPass{rate * float64(options.RecordBytes), rate, p.Records, p.Elapsed.Seconds()}
	}
	m := measurement{
		RecordBytes: options.RecordBytes, Acks: strings.Replace(f.acks, "-1", "all", 1), Compression: f.compression,
		CompressionRatio: result.Ratio,
		Replicas:         result.Replicas, Producer: pass(result.Produce), Consumer: pass(result.Consume),
	}
	m.Plan = measuredFields{
		fmt.Sprintf("%dB", options.RecordBytes), units.Word(m.Producer.rate()), units.Word(m.Consumer.rate()),
	}
	return m
}

func (p measuredPass) rate() string { return units.Rate{PerSecond: p.BytesPerSecond}.String() }

func (m measurement) write(page *render.Page) {
	codec := "no compression"
	if m.Compression != "none" {
		codec = fmt.Sprintf("%s (%s to 1 on this data)", m.Compression, units.Number(m.CompressionRatio))
	}
	page.Line("One partition with %s, records of %v, acks=%s and %s",
		words.Count(m.Replicas, "replica"), units.Bytes(m.RecordBytes), m.Acks, codec)
	row := func(side string, p measuredPass) []string {
		return []string{
			side, p.rate(), units.Number(p.RecordsPerSecond), units.Bytes(p.Records * int64(m.RecordBytes)).String(),
			units.Seconds(p.Seconds).String(),
		}
	}
	page.Table([]string{"CLIENT", "RATE", "RECORDS/S", "DATA", "TIME"}, [][]string{
		row("producer", m.Producer), row("consumer", m.Consumer),
	})
	page.Line("")
	page.Line("This consumer did no work. Yours will be slower: give plan its --handler-time instead if you can.")
	if m.Producer.Seconds < 2 {
		page.Line("So short a run flatters the disks; raise --max-data or --duration for steadier figures.")
	}
	page.Line("")
	page.Line("Next, add your peak as --throughput to")
	page.Line("  partita plan --record-size %s --producer-rate %s --consumer-rate %s",
		m.Plan.RecordSize, m.Plan.ProducerRate, m.Plan.ConsumerRate)
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

var measuredAcks = map[string]kgo.Acks{
	"all": kgo.AllISRAcks(), "-1": kgo.AllISRAcks(), "1": kgo.LeaderAck(), "0": kgo.NoAck(),
}
