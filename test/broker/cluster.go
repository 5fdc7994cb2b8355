package broker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// answerTimeout bounds one question to a node, which may be paused or cut off.
const answerTimeout = 5 * time.Second

// ClusterOptions describe a cluster of either kind.
type ClusterOptions struct {
	// Options apply to every node, but each has a directory of its own below Dir.
	Options
	// Nodes is the number of nodes. Their ids start at 1.
	Nodes int
	// Adjust, if set, changes the options of one node. Maps and slices are shared: replace them.
	Adjust func(id int32, opts *Options)
	// Route, if set, returns the address by which others reach a node's ClusterAddr, such as a proxy's.
	Route func(node *Broker) (string, error)
}

// Cluster is a set of brokers that belong together.
type Cluster struct {
	// Nodes are in the order of their ids.
	Nodes []*Broker
}

// configurer gives a node its command line. Peers is a list of ID@HOST:PORT.
type configurer func(b *Broker, own Options, peers string) error

func startCluster(ctx context.Context, opts ClusterOptions, configure configurer) (*Cluster, error) {
	c := new(Cluster)
	err := c.prepare(opts, configure)
	if err == nil {
		err = c.Start(ctx)
	}
	if err == nil {
		err = c.Nodes[0].addUsers(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) prepare(opts ClusterOptions, configure configurer) error {
	var options []Options
	var peers []string
	for id := int32(1); int(id) <= opts.Nodes; id++ {
		own := opts.Options
		own.Dir = filepath.Join(opts.Dir, fmt.Sprintf("node-%d", id))
		if opts.Adjust != nil {
			opts.Adjust(id, &own)
		}
		b, err := prepare(id, own)
		if err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, b)
		addr := b.ClusterAddr
		if opts.Route != nil {
			addr, err = opts.Route(b)
			if err != nil {
				return err
			}
		}
		options, peers = append(options, own), append(peers, fmt.Sprintf("%d@%s", id, addr))
	}
	for i, b := range c.Nodes {
		if err := configure(b, options[i], strings.Join(peers, ",")); err != nil {
			return err
		}
	}
	return nil
}

// Node returns the broker with a node id.
func (c *Cluster) Node(id int32) *Broker { return c.Nodes[id-1] }

// Addrs returns the client address of every node.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, b := range c.Nodes {
		addrs = append(addrs, b.Addr)
	}
	return addrs
}

// Start runs all stopped nodes side by side, and returns once every node lists all of them.
func (c *Cluster) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := c.each(func(b *Broker) error {
		if b.process != nil {
			return nil
		}
		err := b.Start(ctx)
		if err != nil {
			cancel() // the others may be waiting for this one
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.AwaitReady(ctx)
}

// Restore deletes the data of every node, and starts them with --restore, which they keep. It is for Partita only.
func (c *Cluster) Restore(ctx context.Context) error {
	for _, b := range c.Nodes {
		if err := b.Wipe(); err != nil {
			return err
		}
		b.argv = append(b.argv, "--restore")
	}
	return c.Start(ctx)
}

// AwaitReady returns once every node offers all nodes to its clients.
func (c *Cluster) AwaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return c.each(func(b *Broker) error {
		for {
			listed, err := b.listed(ctx)
			if len(listed) >= len(c.Nodes) {
				return nil
			}
			select {
			case <-ctx.Done():
				return errors.Join(fmt.Errorf("node %d lists only the nodes %v: %w", b.ID, listed, ctx.Err()), err)
			case <-time.After(pollInterval):
			}
			if err := b.Crashed(); err != nil {
				return err
			}
		}
	})
}

// Controller returns the leader of the metadata quorum, according to the first node that knows.
// The controller id in a Metadata reply is of no use for this: it names any node.
func (c *Cluster) Controller(ctx context.Context) (*Broker, error) {
	var failures []error
	for _, b := range c.Nodes {
		quorum, err := b.Quorum(ctx)
		if i := slices.IndexFunc(c.Nodes, func(b *Broker) bool { return b.ID == quorum.LeaderID }); err == nil &&
			i >= 0 {
			return c.Nodes[i], nil
		}
		failures = append(failures, fmt.Errorf("node %d names no controller", b.ID), err)
	}
	return nil, errors.Join(failures...)
}

// Quorum asks the broker for the leader, voters and learners of the metadata quorum.
func (b *Broker) Quorum(ctx context.Context) (quorum kmsg.DescribeQuorumResponseTopicPartition, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeQuorumRequest()
	req.Topics = []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}
	resp, err := req.RequestWith(ctx, b)
	if err != nil {
		return quorum, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return quorum, errors.Join(errors.New("the reply describes no quorum"), kerr.ErrorForCode(resp.ErrorCode))
	}
	quorum = resp.Topics[0].Partitions[0]
	return quorum, kerr.ErrorForCode(quorum.ErrorCode)
}

// Stop sends SIGTERM to all nodes at once. It fails unless each was running and shut down cleanly.
func (c *Cluster) Stop() error { return c.each((*Broker).Stop) }

// Kill ends all nodes at once, as `kill -9` does, and waits until they are gone.
func (c *Cluster) Kill() {
	var killing sync.WaitGroup
	for _, b := range c.Nodes {
		killing.Go(b.Kill)
	}
	killing.Wait()
}

// Close kills all nodes and gives up their ports. Their directories stay.
func (c *Cluster) Close() {
	for _, b := range c.Nodes {
		b.Close()
	}
}

// LogTails returns the end of every node's log, for a failure message.
func (c *Cluster) LogTails() string {
	var tails []string
	for _, b := range c.Nodes {
		tails = append(tails, b.LogTail())
	}
	return strings.Join(tails, "\n")
}

// each calls do for all nodes side by side.
func (c *Cluster) each(do func(*Broker) error) error {
	failures := make([]error, len(c.Nodes))
	var running sync.WaitGroup
	for i, b := range c.Nodes {
		running.Go(func() { failures[i] = do(b) })
	}
	running.Wait()
	return errors.Join(failures...)
}
