package rig

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/test/broker"
)

// AboutModes is for the help of commands that use the four main modes.
const AboutModes = `  partita-nosync   log.sync=false
  kafka            the defaults of Apache Kafka ` + broker.KafkaVersion + `: nothing is synced
  partita          Partita's defaults: a write is synced before it is acknowledged
  kafka-flush      flush.messages=1`

// AboutTLS adds the other two.
const AboutTLS = "\n  ...-tls          the first two, over TLS"

// Mode is what a report calls a broker. Modes that differ only in topic settings or TLS share their processes.
type Mode struct {
	Name                    string
	Binary                  string // another build of Partita than the session's
	Kafka, TLS              bool
	Settings, TopicSettings map[string]string
}

func (m Mode) String() string { return m.Name }

// The modes that several commands share.
var (
	PartitaNoSync = Mode{Name: "partita-nosync", Settings: map[string]string{"log.sync": "false"}}
	Kafka         = Mode{Name: "kafka", Kafka: true}
	Partita       = Mode{Name: "partita"}
	KafkaFlush    = Mode{Name: "kafka-flush", Kafka: true, TopicSettings: map[string]string{"flush.messages": "1"}}
	PartitaTLS    = Mode{Name: "partita-nosync-tls", TLS: true, Settings: PartitaNoSync.Settings}
	KafkaTLS      = Mode{Name: "kafka-tls", TLS: true, Kafka: true}
)

// promptDeletion only makes the files of a topic that Kafka has deleted go at once, instead of after a minute.
var promptDeletion = map[string]string{"log.segment.delete.delay.ms": "200", "log.initial.task.delay.ms": "200"}

// Target is a mode that is running, on one node or three.
type Target struct {
	Mode
	nodes []*broker.Broker
	trust *tls.Config
}

// Deploy starts the brokers of all modes. They run side by side, to be measured in turn.
func (s *Session) Deploy(ctx context.Context, modes []Mode, cluster bool) (targets []*Target, err error) {
	var security broker.Security
	var trust *tls.Config
	if slices.ContainsFunc(modes, func(m Mode) bool { return m.TLS }) {
		security, trust, err = selfSigned(s.Dir)
		if err != nil {
			return nil, err
		}
	}
	for _, m := range modes {
		t := &Target{Mode: m, trust: trust}
		if i := slices.IndexFunc(targets, func(t *Target) bool {
			return t.Kafka == m.Kafka && t.Binary == m.Binary && maps.Equal(t.Settings, m.Settings)
		}); i >= 0 {
			t.nodes = targets[i].nodes
		} else {
			t.nodes, err = s.startNodes(ctx, m, security, cluster)
			if err != nil {
				return nil, fmt.Errorf("start %s: %w", m, err)
			}
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func (s *Session) startNodes(
	ctx context.Context, m Mode, security broker.Security, cluster bool,
) ([]*broker.Broker, error) {
	fmt.Fprintln(os.Stderr, "starting", m)
	opts := broker.Options{Settings: m.Settings, Security: security}
	if m.Kafka {
		opts.Settings = merged(promptDeletion, m.Settings)
	}
	if !cluster {
		node, err := s.start(ctx, m, opts)
		return []*broker.Broker{node}, err
	}
	c, err := s.startCluster(ctx, m, opts)
	if err != nil {
		return nil, err
	}
	return c.Nodes, nil
}

// Close kills the nodes, which other targets may share.
func (t *Target) Close() {
	for _, node := range t.nodes {
		node.Close()
	}
}

// Node is the first node.
func (t *Target) Node() *broker.Broker { return t.nodes[0] }

// Cluster is for a target of three nodes.
func (t *Target) Cluster() Cluster { return Cluster{&broker.Cluster{Nodes: t.nodes}} }

// Addr is the first node's address for plain text.
func (t *Target) Addr() string { return t.Node().Addr }

// Endpoint is for the light client.
func (t *Target) Endpoint() load.Endpoint {
	var e load.Endpoint
	for _, node := range t.nodes {
		addr := node.Addr
		if t.TLS {
			addr, e.TLS = node.Secure[tlsProtocol], t.trust
		}
		e.Addrs = append(e.Addrs, addr)
	}
	return e
}

// Pids has the process of each node.
func (t *Target) Pids() []int {
	var pids []int
	for _, node := range t.nodes {
		pids = append(pids, node.Pid())
	}
	return pids
}

// CPUSeconds runs work, and returns the CPU time that all nodes used meanwhile.
func (t *Target) CPUSeconds(work func() error) (float64, error) {
	return host.CPUDuring(work, t.Pids()...)
}

// Blame adds the mode's name and the ends of its logs to an error.
func (t *Target) Blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w\n%s", t.Name, err, t.Cluster().LogTails())
}
