// Package producer sends lines of input to a topic.
package producer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// Options describes one run.
type Options struct {
	Topic       string
	Format      Format
	Partition   *int32 // overrides Partitioner
	Partitioner kgo.Partitioner
	Acks        kgo.Acks
	Compression kgo.CompressionCodec
}

// ErrInterrupted is matched by the error of a run whose context ended before
// its input. Every complete line that it had taken was delivered.
var ErrInterrupted = errors.New("interrupted")

const (
	// The batch limit is the topic's, within what the client library and a broker's request limit allow.
	defaultBatchBytes = 1<<20 + 12
	minBatchBytes     = 512
	maxBatchBytes     = 96 << 20

	bufferBytes     = 32 << 20
	readBufferBytes = 64 << 10
	linger          = 5 * time.Millisecond
)

// Producer is ready to send to one topic.
type Producer struct {
	conn       *client.Conn
	sender     *kgo.Client
	topic      string
	waiting    *undelivered
	format     Format
	batchBytes int
	timeout    time.Duration
}

// New checks the topic, which the cluster may create for the purpose.
func New(ctx context.Context, conn *client.Conn, options Options, out *render.Output) (*Producer, error) {
	batchBytes, err := prepareTopic(ctx, conn, options, out)
	if err != nil {
		return nil, err
	}
	timeout := max(cmp.Or(conn.Settings.Producer.DeliveryTimeout, conn.Settings.Timeout), time.Second)
	waiting := &undelivered{counts: map[int32]int{}}
	sending := clientOptions(options, conn.Settings.Producer, batchBytes, timeout)
	sender, err := conn.NewClient(append(sending, kgo.WithHooks(waiting))...)
	if err != nil {
		return nil, err
	}
	return &Producer{
		conn: conn, sender: sender, topic: options.Topic, waiting: waiting,
		format: options.Format, batchBytes: batchBytes, timeout: timeout,
	}, nil
}

// Close abandons what Send left undelivered.
func (p *Producer) Close() { p.sender.Close() }

// Send sends the input until it ends, a line is bad, a record fails or ctx
// ends. It waits for what it has sent, and returns how many records were delivered.
func (p *Producer) Send(ctx context.Context, input io.Reader) (int, error) {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	lines := lineReader{
		input:    bufio.NewReaderSize(interruptible(reading, input), readBufferBytes),
		format:   p.format,
		maxBytes: p.format.maxLineBytes(p.batchBytes),
	}
	outcome := tally{onFailure: stopReading}
	sending := context.WithoutCancel(ctx) // an interruption must not abandon lines already taken
	inputErr := sendLines(sending, p.sender, &lines, &outcome)

	flushing, cancel := context.WithTimeout(sending, p.timeout)
	defer cancel()
	flushErr := p.sender.Flush(flushing)

	delivered, failedLine, sendErr := outcome.result()
	if sendErr != nil {
		return delivered, p.explain(fmt.Sprintf("deliver line %d", failedLine), sendErr)
	}
	return delivered, cmp.Or(p.explain("deliver the last records", flushErr), inputErr)
}

func (p *Producer) explain(action string, err error) error {
	leaderless := p.waiting.leaderless(p.sender, p.topic)
	if len(leaderless) > 0 && (client.IsOutage(err) || errors.Is(err, kerr.LeaderNotAvailable)) {
		return fmt.Errorf("cannot %s: partition %s has no leader; start a broker that has a replica of it, "+
			"and see `partita cluster status`", action, words.Ranges(leaderless))
	}
	return p.conn.Explain(action, err)
}

func sendLines(ctx context.Context, sender *kgo.Client, lines *lineReader, outcome *tally) error {
	for !outcome.failed() {
		record, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		line := lines.number
		sender.Produce(ctx, record, func(_ *kgo.Record, err error) { outcome.add(line, err) })
	}
	return nil
}

// interruptible lets ctx end a read from input, which a terminal or a pipe may block for ever.
func interruptible(ctx context.Context, input io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ErrInterrupted) })
	go func() {
		_, err := io.Copy(writer, input)
		writer.CloseWithError(err)
	}()
	return reader
}

// prepareTopic makes sure that the topic and partition exist, and returns the size of the largest batch.
func prepareTopic(ctx context.Context, conn *client.Conn, options Options, out *render.Output) (int, error) {
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	topic, err := conn.Topic(ctx, options.Topic)
	// A topic made for a later partition would most likely lack it.
	if errors.Is(err, client.ErrNoTopic) && (options.Partition == nil || *options.Partition == 0) {
		topic, err = conn.AutoCreate(ctx, options.Topic)
		if err == nil {
			noteCreated(out, options.Topic, len(topic.Partitions))
		}
	}
	if err == nil && options.Partition != nil {
		_, err = client.SelectPartitions(topic, []int32{*options.Partition})
	}
	if err != nil {
		return 0, err
	}
	limit := min(topicBatchBytes(ctx, conn, options.Topic),
		int(cmp.Or(conn.Settings.Producer.MaxRequestBytes, maxBatchBytes)))
	return max(minBatchBytes, min(limit, maxBatchBytes)), nil
}

func noteCreated(out *render.Output, topic string, partitions int) {
	advice := ""
	if partitions == 1 {
		advice = ", so only one consumer of a group can read it; " +
			"for more, make topics with `partita topic create` first"
	}
	out.Note("topic %q was auto-created with %s%s", topic, words.Count(partitions, "partition"), advice)
}

// topicBatchBytes assumes Kafka's default when it cannot ask: a user who may write need not be
// allowed to read settings.
func topicBatchBytes(ctx context.Context, conn *client.Conn, topic string) int {
	settings, _ := conn.TopicSettings(ctx, topic)
	for _, setting := range settings {
		if n, err := strconv.Atoi(setting.MaybeValue()); err == nil && setting.Key == "max.message.bytes" {
			return n
		}
	}
	return defaultBatchBytes
}

func clientOptions(options Options, settings client.ProducerSettings, batchBytes int, timeout time.Duration) []kgo.Opt {
	partitioner := options.Partitioner
	if options.Partition != nil {
		partitioner = fixed(*options.Partition)
	}
	idempotence := kgo.AllowIdempotentProduceCancellation() // or a lost broker would be waited for without limit
	if settings.NotIdempotent || options.Acks != kgo.AllISRAcks() {
		idempotence = kgo.DisableIdempotentWrite()
	}
	return slices.Concat([]kgo.Opt{
		kgo.DefaultProduceTopic(options.Topic),
		kgo.RecordPartitioner(partitioner),
		kgo.RequiredAcks(options.Acks),
		idempotence,
		kgo.ProducerBatchCompression(options.Compression),
		kgo.ProducerBatchMaxBytes(int32(batchBytes)),
		kgo.MaxBufferedBytes(max(bufferBytes, batchBytes)),
		kgo.ProducerLinger(linger),
		kgo.RecordDeliveryTimeout(timeout),
	}, settings.Options)
}

// tally counts the outcomes of records.
type tally struct {
	onFailure func()

	mu         sync.Mutex
	delivered  int
	failedLine int // the lowest
	err        error
}

func (t *tally) add(line int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.delivered++
	} else if t.err == nil || line < t.failedLine {
		t.failedLine, t.err = line, err
		t.onFailure()
	}
}

func (t *tally) failed() bool {
	_, _, err := t.result()
	return err != nil
}

func (t *tally) result() (delivered, failedLine int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.delivered, t.failedLine, t.err
}
