package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const kafkaTopics = `kafka-topics.sh --bootstrap-server "$BROKERS"`

// command creates, resizes or copies a topic.
func (target Target) command(t *sizing) string {
	count := t.out.Partitions
	switch resize := t.out.Resize; {
	case t.out.Action == Create && target == Partita:
		return words.Command("topic create",
			fmt.Sprintf("--partitions %d --replicas %d%s", count, t.replicas, t.settings()), t.name)
	case t.out.Action == Create:
		return fmt.Sprintf("%s --create --topic=%s --partitions %d --replication-factor %d%s",
			kafkaTopics, t.name, count, t.replicas, t.settings())
	case resize == nil:
		return ""
	case resize.Copies:
		return target.copyCommand(t, count)
	case target != Partita:
		return fmt.Sprintf("%s --alter --topic=%s --partitions %d", kafkaTopics, t.name, count)
	case len(resize.StreamsGroups) > 0:
		return appCommand(t, count)
	}
	return resizeCommand(count, t.name)
}

func resizeCommand(count int, names ...string) string {
	return words.Command("topic resize", fmt.Sprint("--to ", count), names...)
}

// appCommand resizes all the topics of the topic's first Streams application.
func appCommand(t *sizing, count int) string {
	app := t.groups[slices.IndexFunc(t.groups, func(g groupInput) bool { return g.kind == StreamsGroup })]
	return fmt.Sprintf("partita topic resize --app %s --to %d", words.Shell(cmp.Or(app.name, "APPLICATION_ID")), count)
}

func (target Target) copyCommand(t *sizing, count int) string {
	options := fmt.Sprint("--partitions ", count)
	if target != Partita {
		options += ` -b "$BROKERS"`
	}
	return words.Command("topic copy", options, t.name, CopyName(t.name, count))
}

// A copy keeps its progress in a group that is named for its target, and one run moves only so many other groups.
const (
	CopyGroupPrefix = "partita-copy-"
	MaxCopyGroups   = 32
)

// CopyName suggests a name for the copy of a topic, with its count and any further numbers that make it unique.
func CopyName(topic string, numbers ...int) string {
	const maxName = 249
	var suffix string
	for _, n := range numbers {
		suffix = fmt.Sprint(suffix, "-", n)
	}
	return topic[:min(len(topic), maxName-len(suffix))] + suffix
}

// howToShrink is a sentence for an oversized topic.
func (target Target) howToShrink(t *sizing, set []*sizing) string {
	count := NarrowTo(t.current, t.ideal)
	if target != Partita || !Reaches(t.current, count) {
		return fmt.Sprintf("Keep it, or move to a narrower copy with `%s`.", target.copyCommand(t, t.ideal))
	}
	var names []string
	for _, joined := range set {
		names = append(names, joined.name)
	}
	return fmt.Sprintf("`%s` shrinks it, with its keys in order.", resizeCommand(count, names...))
}

// resizeTogether gives one command to the joined topics that are resized in order. One
// after the other, their counts would differ for as long as the first takes.
func resizeTogether(set []*sizing) {
	names := make(map[int][]string) // by count, which differs where it is pinned
	ordered := slices.DeleteFunc(slices.Clone(set), func(t *sizing) bool {
		return t.out.Command == nil || t.out.Resize == nil || !t.out.Resize.OrderKept
	})
	for _, t := range ordered {
		names[t.out.Partitions] = append(names[t.out.Partitions], t.name)
	}
	for _, t := range ordered {
		t.out.Command = new(resizeCommand(t.out.Partitions, names[t.out.Partitions]...))
	}
}

// settings are the flags for the topic settings that the input gave.
func (t *sizing) settings() string {
	var flags strings.Builder
	if t.compacts() {
		fmt.Fprintf(&flags, " --config cleanup.policy=%s", t.cleanup)
	}
	switch {
	case !t.deletes() || !t.given.has("retention"):
	case t.retention == forever:
		flags.WriteString(" --config retention.ms=-1")
	default:
		fmt.Fprintf(&flags, " --config retention.ms=%d", ceil(t.retention*1000))
	}
	if t.deletes() && t.retentionSize > 0 {
		fmt.Fprintf(&flags, " --config retention.bytes=%d", ceil(t.retentionSize/units.Bytes(t.out.Partitions)))
	}
	if t.given.has("segment_size") {
		fmt.Fprintf(&flags, " --config segment.bytes=%d", ceil(t.segmentSize))
	}
	return flags.String() + t.tieringSettings()
}
