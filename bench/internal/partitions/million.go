package partitions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const (
	aboutMillion = `Runs Partita with default settings under ulimit -n 1024. Creates the partitions, writes to
each with a light idempotent producer, reads all back, and asks about all as monitoring tools do.
Then it writes again, kills the node, and times its start until every topic serves a read.
Fails if a record is lost.`

	emptyTargetMiB       = 8
	peakTargetMiB        = 1024
	servingTargetSeconds = 5
	// offsetsPerRequest is within what a node admits in one request.
	offsetsPerRequest = 100_000
	// maxReplyBytes is the most that franz-go can be told to read.
	maxReplyBytes = 1 << 30
)

// millionReport is the outcome of `bench/run million`.
type millionReport struct {
	partitionsReport
	EmptyDiskBytes int64   `json:"empty_disk_bytes"`
	ServingSeconds float64 `json:"serving_seconds"`
}

// million is the node and its clients.
type million struct {
	*millionReport
	binary string
	node   *broker.Broker
	client *kgo.Client
	spread *load.Spread
}

// RunMillion is Run with a client that costs nothing for a partition, and with targets.
func RunMillion(ctx context.Context, args []string) error {
	flags := rig.NewFlags("million", aboutMillion)
	m := million{millionReport: new(millionReport)}
	flags.IntVar(&m.Partitions, "count", 1_000_000, "how many partitions in all")
	flags.IntVar(&m.Topics, "topics", 100, "how many topics share them")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := checkCount(m.Partitions, m.Topics); err != nil {
		return err
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		m.Machine = s.Machine
		if err := m.run(ctx, s); err != nil {
			return nil, err
		}
		return m.millionReport, nil
	})
}

func (m *million) run(ctx context.Context, s *rig.Session) (err error) {
	m.binary, err = s.Binary(ctx)
	if err != nil {
		return err
	}
	m.node, err = s.Start(ctx, false, broker.Options{FileLimit: fileLimit})
	if err != nil {
		return err
	}
	m.EmptyDiskBytes, err = host.DiskBytes(m.node.DataDir)
	if err != nil {
		return err
	}
	m.client, err = kgo.NewClient(kgo.SeedBrokers(m.node.Addr), kgo.BrokerMaxReadBytes(maxReplyBytes),
		kgo.RequestTimeoutOverhead(time.Minute))
	if err != nil {
		return err
	}
	defer m.client.Close()
	write := step{"write to each", func(ctx context.Context) error { return m.spread.Write(ctx) }}
	read := step{"read all back", func(ctx context.Context) error { return m.spread.Read(ctx) }}
	return m.take(ctx, m.node, []step{
		{"create", m.create},
		write, read,
		{"Metadata", m.listPartitions},
		{"ListOffsets", m.listOffsets},
		{"DescribeLogDirs", m.listSizes},
		{"/metrics", m.scrape},
		{"cluster status", m.status},
		write,
		{"kill -9", func(context.Context) error { m.node.Kill(); return nil }},
		{"start and serve", m.serve},
		read,
	})
}

func (m *million) perTopic() int { return m.Partitions / m.Topics }

func topicName(i int) string { return fmt.Sprint("many-", i) }

func (m *million) create(ctx context.Context) error {
	topics := make([]load.Topic, m.Topics)
	for i := range topics {
		created, err := kadm.NewClient(m.client).CreateTopic(ctx, int32(m.perTopic()), 1, nil, topicName(i))
		if err != nil {
			return err
		}
		topics[i].ID = created.ID
	}
	return rig.Eventually(ctx, rig.PollInterval, func(ctx context.Context) (err error) {
		m.spread, err = load.NewSpread(ctx, m.node.Addr, topics, m.perTopic())
		return err
	})
}

func (m *million) serve(ctx context.Context) error {
	start := time.Now()
	if err := m.node.Start(ctx); err != nil {
		return err
	}
	err := rig.Eventually(ctx, rig.PollInterval, m.spread.ReadLast)
	m.ServingSeconds = time.Since(start).Seconds()
	return err
}

func (m *million) checkListed(listed int) error {
	if listed != m.Partitions {
		return fmt.Errorf("%d of %d partitions are listed", listed, m.Partitions)
	}
	return nil
}

func (m *million) listPartitions(ctx context.Context) error {
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, m.client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	listed := 0
	for _, topic := range resp.Topics {
		listed += len(topic.Partitions)
	}
	return m.checkListed(listed)
}

func (m *million) listOffsets(ctx context.Context) error {
	partitions := make([]kmsg.ListOffsetsRequestTopicPartition, m.perTopic())
	for i := range partitions {
		partitions[i].Default()
		partitions[i].Partition, partitions[i].Timestamp = int32(i), -1
	}
	topics := make([]kmsg.ListOffsetsRequestTopic, m.Topics)
	for i := range topics {
		topics[i] = kmsg.ListOffsetsRequestTopic{Topic: topicName(i), Partitions: partitions}
	}
	listed := 0
	for some := range slices.Chunk(topics, max(1, offsetsPerRequest/m.perTopic())) {
		req := kmsg.NewPtrListOffsetsRequest()
		req.Topics = some
		resp, err := req.RequestWith(ctx, m.client.SeedBrokers()[0])
		if err != nil {
			return err
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode == 0 && p.Offset == 1 {
					listed++
				}
			}
		}
	}
	return m.checkListed(listed)
}

func (m *million) listSizes(ctx context.Context) error {
	resp, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, m.client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	listed := 0
	for _, dir := range resp.Dirs {
		for _, topic := range dir.Topics {
			listed += len(topic.Partitions)
		}
	}
	return m.checkListed(listed)
}

func (m *million) scrape(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.node.HTTPAddr+"/metrics", nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func (m *million) status(ctx context.Context) error {
	out, err := exec.CommandContext(ctx, m.binary, "cluster", "status", "--bootstrap-server", m.node.Addr).
		CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// Tables has the steps, and then the targets.
func (r *millionReport) Tables() []report.Table {
	targets := report.Table{Title: "Targets", Header: []string{"", "Measured", "At most"}}
	judge := func(label string, measured, most float64, unit string) {
		targets.Rows = append(targets.Rows, []string{
			label, report.Number(measured) + " " + unit,
			fmt.Sprintf("%g %s, %s", most, unit, report.Verdict(measured <= most)),
		})
	}
	judge("Disk use of an empty node", host.MiB(r.EmptyDiskBytes), emptyTargetMiB, "MiB")
	judge("Peak resident memory", host.MiB(r.peak().ResidentBytes), peakTargetMiB, "MiB")
	judge("From kill -9 to serving", r.ServingSeconds, servingTargetSeconds, "s")
	return append(r.partitionsReport.Tables(), targets)
}
