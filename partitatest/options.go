package partitatest

import (
	"fmt"
	"slices"
	"strings"
)

// An Option changes what [Start] sets up.
type Option interface{ apply(*plan) }

type option func(*plan)

func (o option) apply(p *plan) { o(p) }

// Nodes asks for a cluster of n nodes. It takes three to ride out the loss of any one.
func Nodes(n int) Option { return option(func(p *plan) { p.nodes = n }) }

// Topic creates a topic, with settings such as "cleanup.policy=compact". It has a
// replica on each node, up to three, unless default.replication.factor is set.
func Topic(name string, partitions int32, settings ...string) Option {
	return option(func(p *plan) { p.topics = append(p.topics, topic{name, partitions, settings}) })
}

// Settings gives every node broker settings such as "auto.create.topics.enable=false".
// They beat this package's defaults. A node's id, directory and addresses cannot be set.
func Settings(settings ...string) Option {
	return option(func(p *plan) { p.settings = append(p.settings, settings...) })
}

type plan struct {
	nodes    int
	topics   []topic
	settings []string
}

type topic struct {
	name       string
	partitions int32
	settings   []string
}

// defaults make a node quick to start, and small enough for hundreds to share a process's descriptors.
var defaults = []string{
	"group.initial.rebalance.delay.ms=0",
	"offsets.topic.num.partitions=3",
	"broker.session.timeout.ms=9000", // for busy machines; a killed node is noticed by its closed port
	"log.sync=false",
	"log.journal.bytes=1048576",
	"log.reserve.bytes=0",
	"log.max.open.files=32",
	"http.listener=off",
}

// ownSettings are those that this package must choose.
var ownSettings = []string{
	"node.id", "broker.id", "log.dirs", "log.dir", "listeners", "advertised.listeners",
	"cluster.listener", "cluster.advertised.listener", "cluster.peers", "cluster.join",
}

const maxNodes = 100

func (p plan) check() error {
	if p.nodes < 1 || p.nodes > maxNodes {
		return fmt.Errorf("a cluster has 1 to %d nodes, not %d", maxNodes, p.nodes)
	}
	all := slices.Clone(p.settings)
	for _, t := range p.topics {
		all = append(all, t.settings...)
	}
	for _, setting := range all {
		if !strings.Contains(setting, "=") {
			return fmt.Errorf("a setting is written NAME=VALUE, not %q", setting)
		}
		if name, _ := split(setting); slices.Contains(ownSettings, name) {
			return fmt.Errorf("%s is chosen for each node and cannot be set; partita.Start takes any setting", name)
		}
	}
	return nil
}

func split(setting string) (name, value string) {
	name, value, _ = strings.Cut(setting, "=")
	return strings.TrimSpace(name), value
}
