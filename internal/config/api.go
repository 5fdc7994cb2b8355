// Package config holds Partita's settings.
package config

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Version is the product's version.
const Version = "0.1.0"

// Overrides maps setting names to values that were set at run time.
type Overrides = map[string]string

// Assignment is one setting given on the command line.
type Assignment struct{ Name, Value, Origin string }

// Sources are the places that start-up settings come from.
type Sources struct {
	File    string
	Environ []string
	Flags   []Assignment
}

// Entry is one setting as DescribeConfigs and CreateTopics report it.
type Entry struct {
	Name      string
	Value     *string
	Source    kmsg.ConfigSource
	Type      kmsg.ConfigType
	ReadOnly  bool
	Sensitive bool
}

// Static is the settings that a node started with.
type Static struct{}

// Load reads the sources.
func Load(Sources) (*Static, error) { return &Static{}, nil }

// Ignored lists the settings that are set and have no effect.
func (*Static) Ignored() []string { return nil }

// Resolve applies the dynamic settings.
func (*Static) Resolve(cluster, node Overrides) *Broker {
	return &Broker{NodeID: 1, AutoCreateTopics: true, DeleteTopics: true, NumPartitions: 1, MaxPartitions: 500000, DescribePartitionsLimit: 2000,
		Group: Group{3 * time.Second, 6 * time.Second, 30 * time.Minute, math.MaxInt32, 100000, 4096, 168 * time.Hour, 10 * time.Minute, 5 * time.Second, 50, 100 << 20}}
}

// Topic resolves a topic's settings.
func (*Broker) Topic(Overrides) Topic { return Topic{} }

// CheckTopic validates a topic's settings.
func (*Broker) CheckTopic(Overrides) error { return nil }

// DescribeTopic lists a topic's settings.
func (*Broker) DescribeTopic(Overrides) []Entry { return nil }
