// Package perf measures how fast one partition of a cluster is written and read.
package perf

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// Options describe a measurement. Writing ends at Duration or at MaxBytes, whichever comes first.
type Options struct {
	RecordBytes, BatchBytes int
	Acks                    kgo.Acks
	Compression             kgo.CompressionCodec
	// Replicas is -1 for the cluster's default.
	Replicas int16
	Duration time.Duration
	MaxBytes int64
}

// Pass is what was written or read, and how long that took.
type Pass struct {
	Records int64
	Elapsed time.Duration
}

// Result is a finished measurement.
type Result struct {
	Replicas         int
	Produce, Consume Pass
	// Ratio is how many times smaller the codec made the records.
	Ratio float64
}

// ErrInterrupted is matched by the error of a run whose context ended.
var ErrInterrupted = errors.New("interrupted")

const (
	topicPrefix = "partita-measure-"
	// leftoverRetention empties a topic that a killed command could not delete.
	leftoverRetention = time.Hour
	// recordOverhead is room in a batch for its header and a record's.
	recordOverhead = 1024
	// defaultMessageBytes is the max.message.bytes of a cluster that has not changed it.
	defaultMessageBytes = 1 << 20
)

// Run measures on a scratch topic, and deletes that however the run ends.
func Run(ctx context.Context, conn *client.Conn, out *render.Output, options Options) (result Result, err error) {
	options.BatchBytes = max(options.BatchBytes, options.RecordBytes+recordOverhead)
	r := run{conn: conn, out: out, Options: options, topic: topicPrefix + strings.ToLower(rand.Text()[:12])}
	// An interruption must not cut off the creation: the topic could then appear after its deletion.
	patient := context.WithoutCancel(ctx)
	created := r.create(patient)
	err = conn.Explain("create a scratch topic", created)
	switch {
	case created == nil:
		result, err = r.measure(ctx)
	case !client.IsOutage(created): // refused, so there is nothing to delete
		return result, err
	}
	if removeErr := r.remove(patient); removeErr != nil {
		if err != nil && ctx.Err() == nil {
			out.Note("%v", err)
		}
		return result, fmt.Errorf("%w; then remove the scratch topic with %s",
			removeErr, render.Command("topic delete --if-exists", r.topic))
	}
	if ctx.Err() != nil {
		return result, fmt.Errorf("%w; the scratch topic is deleted", ErrInterrupted)
	}
	return result, err
}

type run struct {
	Options
	conn  *client.Conn
	out   *render.Output
	topic string
}

func (r run) create(ctx context.Context) error {
	ctx, cancel := r.conn.Bound(ctx)
	defer cancel()
	settings := map[string]*string{
		"cleanup.policy": new("delete"), "retention.ms": new(strconv.FormatInt(leftoverRetention.Milliseconds(), 10)),
		"retention.bytes": new("-1"),
	}
	if r.BatchBytes > defaultMessageBytes {
		settings["max.message.bytes"] = new(strconv.Itoa(r.BatchBytes + recordOverhead))
	}
	reply, err := r.conn.Admin.CreateTopic(ctx, 1, r.Replicas, settings, r.topic)
	return admin.Refusal(err, reply.ErrMessage)
}

func (r run) remove(ctx context.Context) error {
	ctx, cancel := r.conn.Bound(ctx)
	defer cancel()
	reply, err := r.conn.Admin.DeleteTopic(ctx, r.topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	return r.conn.Explain(fmt.Sprintf("delete topic %q", r.topic), admin.Refusal(err, reply.ErrMessage))
}

func (r run) measure(ctx context.Context) (result Result, err error) {
	waiting, cancel := r.conn.Bound(ctx)
	defer cancel()
	topic, err := r.conn.AwaitTopic(waiting, r.topic)
	if err != nil {
		return result, err
	}
	result.Replicas = len(topic.Partitions[0].Replicas)
	r.out.Note("measuring on topic %s, which is deleted afterwards", r.topic)
	result.Produce, result.Ratio, err = r.produce(ctx)
	if err != nil {
		return result, r.conn.Explain("write to the scratch topic", err)
	}
	result.Consume, err = r.consume(ctx, result.Produce.Records)
	return result, r.conn.Explain("read the scratch topic", err)
}
