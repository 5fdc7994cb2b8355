package partitatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/node"
)

// member is what a node keeps from one run to the next.
type member struct {
	id                     int32
	dir                    string
	logger                 *slog.Logger
	kafkaPort, clusterPort *port
	membership             []string   // the settings that tie it to the others; nil while it is alone
	running                *node.Node // nil while it is down
}

func newMember(id int32, parent string, logger *slog.Logger) (*member, error) {
	kafkaPort, err := reservePort()
	if err != nil {
		return nil, err
	}
	clusterPort, err := reservePort()
	if err != nil {
		return nil, errors.Join(err, kafkaPort.release())
	}
	name := fmt.Sprint("node-", id)
	return &member{
		id: id, dir: filepath.Join(parent, name), logger: logger.With("from", name), kafkaPort: kafkaPort,
		clusterPort: clusterPort,
	}, nil
}

// ownListener is for this package's own client, where the test's listener would ask it for a login or an ACL.
const ownListener = "PARTITATEST"

func (m *member) start(ctx context.Context, protocol string, settings []string) error {
	listeners := "listeners=" + cmp.Or(protocol, "PLAINTEXT") + "://" + m.kafkaPort.addr
	static, err := m.load(settings, listeners)
	if err != nil {
		return err
	}
	if b := static.Resolve(nil, nil); b.Listeners[0].TLS != nil || b.Listeners[0].SASL != nil ||
		b.Security.ACL.Enforced() {
		static, err = m.load(settings, listeners+","+ownListener+"://127.0.0.1:0",
			"listener.security.protocol.map="+ownListener+":PLAINTEXT")
		if err != nil {
			return err
		}
	}
	m.running, err = node.Start(ctx, node.Options{
		Settings: static, Logger: m.logger, OwnListener: ownListener, Machine: node.Machine{Listen: listen},
	})
	return err
}

func (m *member) load(settings []string, listening ...string) (*config.Static, error) {
	own := []string{fmt.Sprint("node.id=", m.id), "log.dirs=" + m.dir}
	var assignments []config.Assignment
	for _, setting := range slices.Concat(defaults, settings, own, listening, m.membership) {
		name, value := split(setting)
		assignments = append(assignments, config.Assignment{Name: name, Value: value})
	}
	return config.Load(config.Sources{Flags: assignments})
}

// ownAddr is where this package's own client connects.
func (m *member) ownAddr() string {
	return cmp.Or(m.running.ListenerAddr(ownListener), m.running.Addr())
}

func (m *member) stop() error { return m.end((*node.Node).Stop) }
func (m *member) kill() error { return m.end((*node.Node).Kill) }

func (m *member) end(how func(*node.Node) error) error {
	running := m.running
	if running == nil {
		return nil
	}
	m.running = nil
	err := how(running)
	// A node that the test has decommissioned is not at fault.
	if _, dismissed := errors.AsType[*quorum.Dismissal](err); err == nil || dismissed {
		return nil
	}
	return fmt.Errorf("node %d: %w", m.id, err)
}

// serving is false for a node that is down, or that has given up by itself.
func (m *member) serving() bool {
	if m.running == nil {
		return false
	}
	select {
	case <-m.running.Done():
		return false
	default:
		return true
	}
}

func (m *member) close() error {
	return errors.Join(m.kill(), m.kafkaPort.release(), m.clusterPort.release())
}

// testLog drops what is written after it is closed, which would make the test panic.
type testLog struct {
	mu sync.Mutex
	to io.Writer
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.to.Write(line)
}

func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.to = io.Discard
}
