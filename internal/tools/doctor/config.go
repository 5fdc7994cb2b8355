package doctor

import (
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/tools/plan"
)

// Config is what the user knows and the cluster cannot tell. The zero value is the default.
type Config struct {
	Profile Profile
	// MaxReplicas and MaxSegments replace the usual limits for one broker, unless they are 0.
	MaxReplicas, MaxSegments int
	// Joins are sets of topics that are joined by key.
	Joins [][]string
	// Plan is nil without a plan file.
	Plan   []PlannedTopic
	Ignore []Ignore
	// Address and ConfigFile are how the commands of a fix reach the cluster.
	Address, ConfigFile string
	// Librdkafka is set if that file is one of librdkafka's, which Kafka's tools cannot read.
	Librdkafka bool
	// SecurityFlags are further flags for those that are our own commands. They hold no secret.
	SecurityFlags []string
	// FixDir is the folder in which those commands find their files.
	FixDir string
}

// Profile is the kind of cluster.
type Profile string

// The profiles.
const (
	Production Profile = ""
	Dev        Profile = "dev"     // its data may be lost
	Managed    Profile = "managed" // a provider looks after the brokers' settings
)

// PlannedTopic is what a plan file says about a topic. Zero means that it says nothing.
type PlannedTopic struct {
	Name                 string
	Partitions, Replicas int
	// PeakRecords is in records a second. Without it PeakBytes counts, which compression can hide an excess of.
	PeakRecords, PeakBytes float64
	Ordered                bool // the order of each key's records matters
	CustomPartitioner      bool
	SettingFlags           []string // for topic create
}

// Expect makes the audit compare the cluster with a plan, and adds the plan's joins.
func (c *Config) Expect(planned plan.Plan) {
	c.Plan = []PlannedTopic{}
	joins := map[string][]string{}
	for _, t := range planned.Topics {
		c.Plan = append(c.Plan, PlannedTopic{
			Name: t.Name, Partitions: t.Partitions, Replicas: t.Replicas, PeakRecords: orZero(t.PeakRecordsPerSecond),
			PeakBytes: orZero(t.PeakBytesPerSecond),
			Ordered:   t.OrderRequired, CustomPartitioner: orZero(t.Partitioner) == "custom",
			SettingFlags: t.SettingFlags,
		})
		if t.Join != nil {
			joins[*t.Join] = append(joins[*t.Join], t.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(joins)) {
		c.Joins = append(c.Joins, joins[name])
	}
}

func orZero[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}

// Ignore turns a rule off, or with a pattern only for the topics and groups that match.
type Ignore struct {
	Rule    RuleID
	Pattern string
}

func (c Config) planned(topic string) PlannedTopic {
	if i := slices.IndexFunc(c.Plan, func(t PlannedTopic) bool { return t.Name == topic }); i >= 0 {
		return c.Plan[i]
	}
	return PlannedTopic{}
}

// partners returns the other topics that one is joined with.
func (c Config) partners(topic string) []string {
	var all []string
	for _, set := range c.Joins {
		if slices.Contains(set, topic) {
			all = append(all, set...)
		}
	}
	return slices.DeleteFunc(distinct(all), func(name string) bool { return name == topic })
}
