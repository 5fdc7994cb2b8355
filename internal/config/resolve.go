package config

import (
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Overrides maps setting names to the values stored for a topic, a group, a node or the
// cluster. This package never changes one that it is given.
type Overrides = map[string]string

// forever caps every duration, leaving room to add a few of them without overflow.
const forever = 50 * 365 * 24 * time.Hour

// value is what one layer says under one name.
type value struct {
	setting *setting
	text    string // canonical
	source  kmsg.ConfigSource
}

func (v value) bool() bool { return v.text == "true" }
func (v value) int() int64 { return number(v.text) }

// intIfSet returns 0 for a default, for settings whose true default depends on the cluster.
func (v value) intIfSet() int64 {
	if v.source == kmsg.ConfigSourceDefaultConfig {
		return 0
	}
	return v.int()
}

func (v value) duration(unit time.Duration) time.Duration {
	return time.Duration(max(min(v.int(), int64(forever/unit)), 0)) * unit
}

// inMillis converts a span to the unit of the topic setting that inherits it.
func (v value) inMillis() value {
	switch {
	case v.setting.unit == 0:
	case v.int() < 0:
		v.text = "-1"
	default:
		v.text = strconv.FormatInt(v.int()*v.setting.unit.Milliseconds(), 10)
	}
	return v
}

// layers holds what a broker setting is looked up in.
type layers struct{ node, cluster, static Overrides }

// trace returns every value that the names have, strongest first.
func (l layers) trace(names []*setting) []value {
	var values []value
	collect := func(layer Overrides, source kmsg.ConfigSource) {
		for _, s := range names {
			if v, ok := s.valueIn(layer, source); ok && (s.dynamic || source == kmsg.ConfigSourceStaticBrokerConfig) {
				values = append(values, v)
			}
		}
	}
	collect(l.node, kmsg.ConfigSourceDynamicBrokerConfig)
	collect(l.cluster, kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	collect(l.static, kmsg.ConfigSourceStaticBrokerConfig)
	for _, s := range names {
		if s.def != nil {
			values = append(values, s.defaultValue())
		}
	}
	return values
}

func (s *setting) defaultValue() value { return value{s, *s.def, kmsg.ConfigSourceDefaultConfig} }

// valueIn returns the setting's value in one layer. Values are checked before
// they are stored, so one that fails here was stored by a release with wider
// rules, and counts as not set. So does one that is hollow.
func (s *setting) valueIn(layer Overrides, source kmsg.ConfigSource) (value, bool) {
	raw, ok := layer[s.name]
	if !ok {
		return value{}, false
	}
	canonical, err := s.parse(raw)
	return value{s, canonical, source}, err == nil && !s.isHollow(canonical)
}

// Resolve returns the broker's settings under the given dynamic ones, either of which may be nil.
func (s *Static) Resolve(cluster, node Overrides) *Broker {
	b := &Broker{
		Listeners: s.listeners, ClusterListen: s.clusterListen, ClusterAdvertise: s.clusterAdvertise,
		Peers: s.peers, Join: s.join, FromVoters: s.fromVoters, layers: layers{node, cluster, s.values},
	}
	b.Group = defaultGroup()
	for _, row := range brokerTable.sorted {
		if row.setBroker == nil {
			continue
		}
		if values := b.layers.trace(row.synonyms); len(values) > 0 {
			row.setBroker(b, values[0])
		}
	}
	b.RequestMemoryBytes = max(b.RequestMemoryBytes, int64(b.RequestMaxBytes))
	b.topicDefaults = b.layers.topicDefaults()
	return b
}

// WithTopicDefaults returns the settings with the defaults for topics that follow from other cluster-wide ones.
func (b *Broker) WithTopicDefaults(cluster Overrides) *Broker {
	next := *b
	next.topicDefaults = layers{b.layers.node, cluster, b.layers.static}.topicDefaults()
	return &next
}

func (l layers) topicDefaults() Topic {
	t := Topic{Resize: Resize{Auto: AutoAdvise}} // which no broker setting gives
	for _, row := range topicTable.sorted {
		if row.setTopic != nil && len(row.synonyms) > 0 {
			row.setTopic(&t, l.trace(row.synonyms)[0].inMillis())
		}
	}
	return t
}

// Topic returns the settings of a topic that has the given ones of its own.
func (b *Broker) Topic(own Overrides) Topic {
	t := b.topicDefaults
	for name := range own {
		row := topicTable.byName[name]
		if row == nil || row.setTopic == nil {
			continue
		}
		if v, ok := row.valueIn(own, kmsg.ConfigSourceDynamicTopicConfig); ok {
			row.setTopic(&t, v)
		}
	}
	return t.withLocalRetention()
}

// cleanerPrefix turns a topic's names for the compaction lags into the broker's.
const cleanerPrefix = "log.cleaner."

// checkCompactionLags refuses bounds that no record could meet. Both names start with prefix.
func (t Topic) checkCompactionLags(prefix string) error {
	if t.MinCompactionLagMs > t.MaxCompactionLagMs {
		return fmt.Errorf("%[1]smin.compaction.lag.ms (%[2]d) must not be above %[1]smax.compaction.lag.ms (%[3]d)",
			prefix, t.MinCompactionLagMs, t.MaxCompactionLagMs)
	}
	return nil
}

// defaultGroup returns the part of a group's settings that no broker setting gives.
func defaultGroup() Group {
	g := Group{bounds: map[*bound]int64{}}
	for _, row := range groupTable.sorted {
		if row.setGroup != nil && row.inherits == nil {
			row.setGroup(&g, row.defaultValue())
		}
	}
	return g
}
