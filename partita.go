// Package partita runs a Kafka-compatible broker inside a Go program. Talk to it
// with any Kafka client. For tests, package partitatest is shorter and quicker.
package partita

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/node"
)

// Config describes a broker. Its defaults are those of partita serve, except that
// there is no HTTP port unless Settings has http.listener. PARTITA_* variables are not read.
type Config struct {
	// DataDir is where the broker keeps its data. The default is ./partita-data.
	DataDir string

	// Listen is the HOST:PORT at which clients connect. The default is
	// 127.0.0.1:9092, and port 0 picks a free one. With a protocol before it, as in
	// SASL_SSL://127.0.0.1:9093, it is a value for the setting listeners.
	Listen string

	// Settings are broker settings by name, such as "num.partitions" or
	// "cluster.peers". DataDir and Listen beat their settings, log.dirs and listeners.
	Settings map[string]string

	// Logger gets the broker's log. The default is [slog.Default].
	Logger *slog.Logger
}

// Broker is a running broker. Its methods may be called from any goroutine.
type Broker struct{ node *node.Node }

// Start returns once the broker serves clients. A node of a cluster first waits
// for enough of its peers, so start those side by side. The context limits only
// that wait, not the broker's life. After an error nothing is left running.
func Start(ctx context.Context, c Config) (*Broker, error) {
	settings, err := config.Load(config.Sources{Flags: c.assignments()})
	if err != nil {
		return nil, err
	}
	started, err := node.Start(ctx, node.Options{Settings: settings, Logger: cmp.Or(c.Logger, slog.Default())})
	if err != nil {
		return nil, err
	}
	return &Broker{started}, nil
}

func (c Config) assignments() []config.Assignment {
	assignments := []config.Assignment{{Name: "http.listener", Value: "off"}}
	for _, name := range slices.Sorted(maps.Keys(c.Settings)) {
		assignments = append(assignments, config.Assignment{
			Name: name, Value: c.Settings[name], Origin: "Config.Settings",
		})
	}
	if c.DataDir != "" {
		assignments = append(assignments, config.Assignment{
			Name: "log.dirs", Value: c.DataDir, Origin: "Config.DataDir",
		})
	}
	if c.Listen != "" {
		assignments = append(assignments, config.ListenerShorthand("listeners", c.Listen, "Config.Listen"))
	}
	return assignments
}

// Addr returns the HOST:PORT on which the broker listens for clients: its first listener, if it has several.
func (b *Broker) Addr() string { return b.node.Addr() }

// Done is closed when the broker cannot go on, as after a failed write to disk or
// its removal from the cluster. Stop must still be called, and returns the cause.
func (b *Broker) Done() <-chan struct{} { return b.node.Done() }

// Stop hands the broker's partitions to other nodes if there are any, makes its
// data durable, and frees its ports and its directory. Later calls return the same result.
func (b *Broker) Stop() error { return b.node.Stop() }
