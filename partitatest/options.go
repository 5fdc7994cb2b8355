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

// SecurityProtocol has clients connect with SSL, SASL_PLAINTEXT or SASL_SSL. Give [Settings] what that
// needs, such as ssl.keystore.location, or sasl.bootstrap.user and sasl.bootstrap.password.
// With acl.enable=true that user may do everything, and the methods of [Cluster] need no ACL.
func SecurityProtocol(protocol string) Option { return option(func(p *plan) { p.protocol = protocol }) }

type plan struct {
	protocol string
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
	if !slices.Contains([]string{"", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, p.protocol) {
		return fmt.Errorf("a security protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, not %q", p.protocol)
	}
	all := slices.Clone(p.settings)
	for _, t := range p.topics {
		all = append(all, t.settings...)
	}
	for _, setting := range all {
		if !strings.Contains(setting, "=") {
			return fmt.Errorf("a setting is written NAME=VALUE, not %q", setting)
		}
		name, _ := split(setting)
		if name == "listener.security.protocol.map" {
			return fmt.Errorf("%s cannot be set; use the option SecurityProtocol", name)
		}
		if slices.Contains(ownSettings, name) {
			return fmt.Errorf("%s is chosen for each node and cannot be set; partita.Start takes any setting", name)
		}
	}
	return nil
}

func split(setting string) (name, value string) {
	name, value, _ = strings.Cut(setting, "=")
	return strings.TrimSpace(name), value
}
