package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

// show prints the named entry as "value source [synonym=value source]...".
func show(entries []Entry, name string) string {
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name })
	if i < 0 {
		return "absent"
	}
	orNull := func(v *string) string {
		if v == nil {
			return "null"
		}
		return *v
	}
	parts := []string{orNull(entries[i].Value), entries[i].Source.String()}
	for _, s := range entries[i].Synonyms {
		parts = append(parts, fmt.Sprintf("[%s=%s %s]", s.Name, orNull(s.Value), s.Source))
	}
	return strings.ReplaceAll(strings.Join(parts, " "), "_CONFIG", "")
}

func TestDescribeTopic(t *testing.T) {
	b := mustLoad(t, Sources{Flags: flags("log.retention.hours=2", "message.max.bytes=1")}).
		Resolve(Overrides{"message.max.bytes": "2"}, Overrides{"message.max.bytes": "3"})
	entries := b.DescribeTopic(Overrides{
		"max.message.bytes": " +4 ", "min.cleanable.dirty.ratio": "1e-4", "from.the.future": "1",
	})
	testutil.DeepEqual(t, len(entries), 37)
	for name, want := range map[string]string{
		"max.message.bytes": "4 DYNAMIC_TOPIC [max.message.bytes=4 DYNAMIC_TOPIC] [message.max.bytes=3 " +
			"DYNAMIC_BROKER] " +
			"[message.max.bytes=2 DYNAMIC_DEFAULT_BROKER] [message.max.bytes=1 STATIC_BROKER] " +
			"[message.max.bytes=1048588 DEFAULT]",
		"min.cleanable.dirty.ratio": "1.0E-4 DYNAMIC_TOPIC [min.cleanable.dirty.ratio=1.0E-4 DYNAMIC_TOPIC] " +
			"[log.cleaner.min.cleanable.ratio=0.5 DEFAULT]",
		"retention.ms": "7200000 STATIC_BROKER [log.retention.hours=2 STATIC_BROKER] " +
			"[log.retention.hours=168 DEFAULT]",
		"cleanup.policy":         "delete DEFAULT [log.cleanup.policy=delete DEFAULT]",
		"segment.ms":             "604800000 DEFAULT",
		"remote.storage.enable":  "false DEFAULT",
		"internal.segment.bytes": "absent",
	} {
		testutil.DeepEqual(t, show(entries, name), want)
	}
}

func TestDescribeBroker(t *testing.T) {
	b := mustLoad(t, Sources{
		Flags: flags("broker.id=0", "ssl.key.password=secret", "listener.name.a.plain.sasl.jaas.config=secret"),
	}).
		Resolve(Overrides{"log.roll.ms": "5", "log.segment.bytes": "2000000"}, Overrides{
			"leader.replication.throttled.rate": "9",
		})
	entries := b.DescribeNode()
	for name, want := range map[string]string{
		"node.id":         "0 STATIC_BROKER [node.id=0 STATIC_BROKER] [node.id=1 DEFAULT]",
		"partita.version": Version + " DEFAULT [partita.version=" + Version + " DEFAULT]",
		"log.roll.ms": "5 DYNAMIC_DEFAULT_BROKER [log.roll.ms=5 DYNAMIC_DEFAULT_BROKER] " +
			"[log.roll.hours=168 DEFAULT]",
		"log.roll.hours":   "168 DEFAULT [log.roll.hours=168 DEFAULT]",
		"log.retention.ms": "null DEFAULT",
		"ssl.key.password": "null STATIC_BROKER [ssl.key.password=null STATIC_BROKER]",
		"listener.name.a.plain.sasl.jaas.config": "null STATIC_BROKER " +
			"[listener.name.a.plain.sasl.jaas.config=null STATIC_BROKER]",
		"leader.replication.throttled.rate": "9 DYNAMIC_BROKER [leader.replication.throttled.rate=9 " +
			"DYNAMIC_BROKER]",
		"follower.replication.throttled.rate": "absent",
	} {
		testutil.DeepEqual(t, show(entries, name), want)
	}
	for _, entry := range entries {
		_, err := dynamicSetting(entry.Name)
		testutil.DeepEqual(t, entry.ReadOnly, err != nil)
	}

	cluster := b.DescribeCluster()
	testutil.DeepEqual(t, len(cluster), 2)
	testutil.DeepEqual(t, show(cluster, "log.segment.bytes"),
		"2000000 DYNAMIC_DEFAULT_BROKER [log.segment.bytes=2000000 DYNAMIC_DEFAULT_BROKER]")
}

func TestDoublesAreSpelledAsInJava(t *testing.T) {
	for raw, want := range map[string]string{
		"1": "1.0", "0": "0.0", ".50": "0.5", "0.001": "0.001", "0.00025": "2.5E-4", "1e7": "1.0E7",
	} {
		got, err := canonicalDouble(raw)
		if err != nil || got != want {
			t.Errorf("%s became %q, %v; want %s", raw, got, err, want)
		}
	}
}
