package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	// The batch limit is the topic's, within what a broker's request limit allows.
	defaultBatchBytes = 1<<20 + 12
	minBatchBytes     = 512
	maxBatchBytes     = 96 << 20
)

// destination is what is known of the topic.
type destination struct {
	id              [16]byte
	layout          layout
	batchBytes      int   // the size of the largest batch
	retentionMillis int64 // -1 unless records are known to expire by their own timestamps
}

// prepareTopic makes sure that the topic and partition exist.
func prepareTopic(ctx context.Context, conn *client.Conn, options Options, out *render.Output) (destination, error) {
	bound, cancel := conn.Bound(ctx)
	defer cancel()
	topic, err := conn.Topic(bound, options.Topic)
	// A topic made for a later partition would most likely lack it.
	needsLater := options.Format.KeepPartition || options.Partition != nil && *options.Partition != 0
	if errors.Is(err, client.ErrNoTopic) && !needsLater {
		if err := options.BeforeCreating(); err != nil {
			return destination{}, err
		}
		bound, cancel = conn.Bound(ctx) // that may have waited for long
		defer cancel()
		topic, err = conn.AutoCreate(bound, options.Topic)
		if err == nil {
			noteCreated(out, options.Topic, len(topic.Partitions))
		}
	}
	if err == nil && options.Partition != nil {
		_, err = client.SelectPartitions(topic, []int32{*options.Partition})
	}
	if err != nil {
		return destination{}, err
	}
	partitions, err := layoutOf(topic)
	if err != nil {
		return destination{}, conn.Explain(fmt.Sprintf("look up topic %q", options.Topic), err)
	}
	settings := readSettings(bound, conn, options.Topic)
	if options.Format.Envelopes && settings.stampsRecords() {
		out.Note("the topic has message.timestamp.type=LogAppendTime, so the broker replaces the input's timestamps")
	}
	limit := min(settings.number("max.message.bytes", defaultBatchBytes),
		int64(cmp.Or(conn.Settings.Producer.MaxRequestBytes, maxBatchBytes)))
	return destination{
		id: topic.ID, layout: partitions,
		batchBytes: int(max(minBatchBytes, min(limit, maxBatchBytes))), retentionMillis: settings.retentionMillis(),
	}, nil
}

func noteCreated(out *render.Output, topic string, partitions int) {
	advice := ""
	if partitions == 1 {
		advice = ", so only one consumer of a group can read it; " +
			"for more, make topics with `partita topic create` first"
	}
	out.Note("topic %q was auto-created with %s%s", topic, words.Count(partitions, "partition"), advice)
}

type topicSettings map[string]string

// readSettings gives none when it cannot ask: a user who may write need not be allowed to read settings.
func readSettings(ctx context.Context, conn *client.Conn, topic string) topicSettings {
	described, _ := conn.TopicSettings(ctx, topic)
	settings := topicSettings{}
	for _, setting := range described {
		settings[setting.Key] = setting.MaybeValue()
	}
	return settings
}

func (s topicSettings) number(name string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(s[name], 10, 64); err == nil {
		return n
	}
	return otherwise
}

func (s topicSettings) stampsRecords() bool { return s["message.timestamp.type"] == "LogAppendTime" }

func (s topicSettings) retentionMillis() int64 {
	if s.stampsRecords() || !strings.Contains(s["cleanup.policy"], "delete") {
		return -1
	}
	return s.number("retention.ms", -1)
}
