// Package producer sends lines of input to a topic.
package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// Options describes one run.
type Options struct {
	Topic       string
	Format      Format
	Partition   *int32 // overrides Placement
	Placement   client.Placement
	Acks        int16 // -1 for all in-sync replicas
	Compression batch.Codec
	// BeforeCreating is called if the topic is missing and may be auto-created. Its error is New's.
	BeforeCreating func() error
}

// ErrInterrupted is matched by the error of a run whose context ended before
// its input. Every complete line that it had taken was delivered.
var ErrInterrupted = errors.New("interrupted")

const defaultLinger = 5 * time.Millisecond

// Producer is ready to send one input to one topic.
type Producer struct {
	conn    *client.Conn
	client  *kgo.Client
	sender  *sender
	out     *render.Output
	options Options
	topic   destination
}

// New checks the topic, which the cluster may create for the purpose.
func New(ctx context.Context, conn *client.Conn, options Options, out *render.Output) (*Producer, error) {
	topic, err := prepareTopic(ctx, conn, options, out)
	if err != nil {
		return nil, err
	}
	settings := conn.Settings.Producer
	defaults := []kgo.Opt{kgo.ProducerLinger(defaultLinger)}
	if options.Acks == 0 {
		defaults = append(defaults, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	}
	own, err := conn.NewClient(append(defaults, settings.Options...)...)
	if err != nil {
		return nil, err
	}
	s := &sender{
		cluster: brokers{client: own, topic: options.Topic, id: topic.id, acks: options.Acks},
		codec:   options.Compression, batchBytes: topic.batchBytes,
		linger:     own.OptValue(kgo.ProducerLinger).(time.Duration),
		maxAge:     own.OptValue(kgo.MetadataMaxAge).(time.Duration),
		timeout:    max(cmp.Or(settings.DeliveryTimeout, conn.Settings.Timeout), time.Second),
		identified: settings.NotIdempotent || options.Acks >= 0,
	}
	return &Producer{conn: conn, client: own, sender: s, out: out, options: options, topic: topic}, nil
}

// Close ends the producer's connections.
func (p *Producer) Close() { p.client.Close() }

// Send sends the input until it ends, a line is bad, a record fails or ctx
// ends. It waits for what it has sent, and returns how many records were delivered.
func (p *Producer) Send(ctx context.Context, input io.Reader) (int, error) {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	p.sender.onFailure = stopReading
	p.sender.start(ctx, p.topic.layout)
	defer p.sender.close()
	inputErr := (&feed{Producer: p, reading: reading, input: input}).run()
	result := p.sender.flush()
	if result.err != nil {
		return result.delivered, p.explain(result)
	}
	return result.delivered, inputErr
}

func (p *Producer) explain(failed outcome) error {
	action := fmt.Sprintf("deliver line %d", failed.failedLine)
	if len(failed.leaderless) > 0 && client.IsOutage(failed.err) {
		return fmt.Errorf("cannot %s: partition %s has no leader; start a broker that has a replica of it, "+
			"and see `partita cluster status`", action, words.Ranges(failed.leaderless))
	}
	return p.conn.Explain(action, failed.err)
}
