// Package partitatest gives a Go test a Kafka-compatible broker, or a cluster of
// them, in one line. The brokers run in the test's process, on free loopback ports:
//
//	cluster := partitatest.Start(t, partitatest.Topic("orders", 3))
//	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
//
// They are real brokers with quick defaults: groups form without a delay, records
// are not synced to disk, and files are small. They log to the test and end with it.
// Tests may run in parallel, each with a cluster of its own.
package partitatest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience limits every wait. It only ever ends a test that is failing.
const patience = 2 * time.Minute

// Cluster is one node or several, with ids from 1.
//
// Its methods fail the test, as [testing.T.Fatal] does, if they cannot do their job.
// So call them from the goroutine of the test that was given to [Start]; only Addr
// and Addrs may be called from anywhere.
type Cluster struct {
	t        testing.TB
	dir      string
	logger   *slog.Logger
	protocol string
	settings []string

	mu      sync.Mutex // guards the slice, for Addr and Addrs
	members []*member
}

// Start returns a running cluster, of one node unless an option says otherwise.
// It is stopped, and its data deleted, when the test and its subtests have ended.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	wanted := plan{nodes: 1}
	for _, option := range options {
		option.apply(&wanted)
	}
	log := &testLog{to: t.Output()}
	c := &Cluster{
		t: t, dir: t.TempDir(), logger: slog.New(slog.NewTextHandler(log, nil)), protocol: wanted.protocol,
		settings: wanted.settings,
	}
	t.Cleanup(func() {
		defer log.close()
		if err := each(c.members, (*member).close); err != nil {
			t.Errorf("partitatest: %v", err)
		}
	})
	c.check(wanted.check())
	for range wanted.nodes {
		c.addMember()
	}
	if wanted.nodes > 1 {
		var peers []string
		for _, m := range c.members {
			peers = append(peers, fmt.Sprintf("%d@%s", m.id, m.clusterPort.addr))
		}
		for _, m := range c.members {
			m.membership = []string{"cluster.peers=" + strings.Join(peers, ",")}
		}
	}
	c.start(c.members)
	c.check(c.createTopics(wanted.topics))
	return c
}

// Addrs returns the HOST:PORT of every node, running or not, by id: a client's bootstrap servers.
func (c *Cluster) Addrs() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	addrs := make([]string, len(c.members))
	for i, m := range c.members {
		addrs[i] = m.kafkaPort.addr
	}
	return addrs
}

// Addr returns Addrs joined by commas, as bootstrap.servers takes them. For one node that is its HOST:PORT.
func (c *Cluster) Addr() string { return strings.Join(c.Addrs(), ",") }

// Stop shuts nodes down as SIGTERM would, one after another: each first hands its
// partitions over. Without ids it stops them all. A stopped node's port refuses
// connections, and stays reserved for it.
func (c *Cluster) Stop(ids ...int32) {
	c.t.Helper()
	for _, m := range c.pick(ids) {
		c.check(m.stop())
	}
}

// Kill ends nodes at once, without a word to the others, which have to notice. Without ids it kills them all.
func (c *Cluster) Kill(ids ...int32) {
	c.t.Helper()
	c.check(each(c.pick(ids), (*member).kill))
}

// Restart starts nodes again, side by side, with their ports and data. It stops
// those that are running first. Without ids it restarts them all.
//
// It returns once they serve clients, which takes a majority of the cluster's voters:
// restart enough nodes in one call. They may still be catching up; see [Cluster.AwaitSync].
func (c *Cluster) Restart(ids ...int32) {
	c.t.Helper()
	c.Stop(ids...)
	c.start(c.pick(ids))
}

// AddNode starts an empty node that joins the cluster, and returns its id. No
// existing topic moves to it. A cluster of one node is restarted first, to open its cluster port.
func (c *Cluster) AddNode() int32 {
	c.t.Helper()
	if first := c.members[0]; first.membership == nil {
		first.membership = []string{"cluster.listener=" + first.clusterPort.addr}
		c.Restart()
	}
	var others []string
	for _, m := range c.members {
		others = append(others, m.clusterPort.addr)
	}
	m := c.addMember()
	m.membership = []string{"cluster.listener=" + m.clusterPort.addr, "cluster.join=" + strings.Join(others, ",")}
	c.start([]*member{m})
	return m.id
}

func (c *Cluster) addMember() *member {
	c.t.Helper()
	m, err := newMember(int32(len(c.members)+1), c.dir, c.logger)
	c.check(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, m)
	return m
}

func (c *Cluster) pick(ids []int32) []*member {
	c.t.Helper()
	for _, id := range ids {
		if id < 1 || int(id) > len(c.members) {
			c.check(fmt.Errorf("there is no node %d; the ids are 1 to %d", id, len(c.members)))
		}
	}
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool {
		return len(ids) > 0 && !slices.Contains(ids, m.id)
	})
}

func (c *Cluster) start(members []*member) {
	c.t.Helper()
	limited, cancel := context.WithTimeoutCause(context.Background(), patience,
		fmt.Errorf("no quorum formed within %v; a majority of the voters must run, so restart them in one call",
			patience))
	defer cancel()
	// The others would wait in vain for a node that failed.
	ctx, abandon := context.WithCancelCause(limited)
	defer abandon(nil)
	err := each(members, func(m *member) error {
		err := m.start(ctx, c.protocol, c.settings)
		if err != nil {
			abandon(fmt.Errorf("node %d: %w", m.id, err))
		}
		return err
	})
	if err != nil {
		c.check(context.Cause(ctx))
	}
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("partitatest: %v", err)
	}
}

// each does the job for all the members side by side.
func each(members []*member, job func(*member) error) error {
	errs := make([]error, len(members))
	var jobs sync.WaitGroup
	for i, m := range members {
		jobs.Go(func() { errs[i] = job(m) })
	}
	jobs.Wait()
	return errors.Join(errs...)
}
