// Package broker runs Partita or Apache Kafka as a child process on loopback,
// alone or as a Cluster, for tests and benchmarks that treat a broker as a black
// box. It also runs Kafka's command-line tools.
//
// A Broker keeps its address and data across Stop, Kill and Start, so clients
// can stay connected through a restart. Its methods must not be called
// concurrently, but those of different brokers may.
package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// NodeID is the id of a lone broker of either kind.
const NodeID = 1

const (
	readyTimeout = 5 * time.Minute
	stopTimeout  = 2 * time.Minute
	pollInterval = 10 * time.Millisecond
	logTailBytes = 4 << 10
)

// Options describe a broker of either kind.
type Options struct {
	// Dir is a directory of the broker's own, for its data and its log. It is
	// created if missing, and the caller removes it.
	Dir string
	// Settings are broker settings, by Kafka's names.
	Settings map[string]string
	// Security adds secure listeners and their users.
	Security Security
	// FileLimit caps the open descriptors, as `ulimit -n` does. Zero inherits the limit.
	FileLimit int
	// Heap is Kafka's heap size in the JVM's notation, "1g" if empty. Partita ignores it.
	Heap string
	// Flags are added to `partita serve`. Kafka ignores them.
	Flags []string
	// Wrapper is a command that is given the broker's as further arguments, and must exec it.
	Wrapper []string
}

// Broker is one broker, running or not.
type Broker struct {
	// ID is the broker's node id.
	ID int32
	// Addr is the host and port that Kafka clients connect to.
	Addr string
	// Secure has the address of each listener of Options.Security, by its protocol.
	Secure map[string]string
	// HTTPAddr is Partita's HTTP address. It is empty for Kafka.
	HTTPAddr string
	// ClusterAddr is where the broker listens for other nodes. A lone Partita leaves it closed.
	ClusterAddr string
	// Program is the partita command that it runs. It is empty for Kafka.
	Program string
	// DataDir holds the broker's data.
	DataDir string
	// LogFile collects the output of every run.
	LogFile string

	argv      []string
	cleanExit int                         // the exit status after a clean shutdown on SIGTERM
	format    func(context.Context) error // readies an empty data directory, if the broker needs that
	ports     []port
	users     map[string]string
	process   *Process // nil while stopped
}

// prepare reserves the broker's ports: for clients, for other nodes and for HTTP.
func prepare(id int32, opts Options) (*Broker, error) {
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	b := &Broker{ID: id, DataDir: filepath.Join(dir, "data"), LogFile: filepath.Join(dir, "broker.log")}
	for range 3 {
		p, err := reservePort()
		if err != nil {
			b.Close()
			return nil, err
		}
		b.ports = append(b.ports, p)
	}
	if err := b.reserveSecure(opts.Security); err != nil {
		b.Close()
		return nil, err
	}
	b.Addr, b.ClusterAddr = b.ports[0].addr, b.ports[1].addr
	if opts.FileLimit > 0 {
		b.argv = []string{"sh", "-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(opts.FileLimit)}
	}
	b.argv = append(b.argv, opts.Wrapper...)
	return b, nil
}

// Start runs a stopped broker on its data and returns once it serves clients.
// A node of a cluster serves them only while a majority runs; see Cluster.Start.
func (b *Broker) Start(ctx context.Context) error {
	if b.process != nil {
		return fmt.Errorf("the broker at %s is already running", b.Addr)
	}
	if b.format != nil && !exists(b.DataDir) {
		if err := b.format(ctx); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(b.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(b.argv[0], b.argv[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	b.process, err = Spawn(cmd)
	if err != nil {
		return err
	}
	if err := b.process.await(ctx, b.probe); err != nil {
		b.Kill()
		return fmt.Errorf("start the broker at %s: %w\n%s", b.Addr, err, b.LogTail())
	}
	return nil
}

// probe succeeds once the broker lists itself in its metadata.
func (b *Broker) probe(ctx context.Context) error {
	listed, err := b.listed(ctx)
	if err == nil && !slices.Contains(listed, b.ID) {
		return errors.New("its metadata does not list it")
	}
	return err
}

// listed returns the nodes that the broker offers to clients.
func (b *Broker) listed(ctx context.Context) ([]int32, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	resp, err := b.Request(ctx, req)
	if err != nil {
		return nil, err
	}
	var ids []int32
	for _, node := range resp.(*kmsg.MetadataResponse).Brokers {
		ids = append(ids, node.NodeID)
	}
	return ids, nil
}

// Request sends one request to this broker on a new connection, without retries.
// Unlike the other methods, it may be called at any time.
func (b *Broker) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	// The client backs off after a refused dial, which would blur start-up times.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", b.Addr)
	if err != nil {
		return nil, err
	}
	conn.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr), kgo.RequestRetries(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.SeedBrokers()[0].Request(ctx, req)
}

// Pid is the id of the broker's process, or 0 while it is stopped.
func (b *Broker) Pid() int {
	if b.process == nil {
		return 0
	}
	return b.process.Pid()
}

// Stop sends SIGTERM and waits. It fails unless the broker was running and shut down cleanly.
func (b *Broker) Stop() error {
	if b.process == nil {
		return fmt.Errorf("the broker at %s is not running", b.Addr)
	}
	defer b.Kill()
	if err := b.process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop the broker at %s: %w\n%s", b.Addr, err, b.LogTail())
	}
	select {
	case <-b.process.Done():
	case <-time.After(stopTimeout):
		return fmt.Errorf("the broker at %s still runs %v after SIGTERM\n%s", b.Addr, stopTimeout, b.LogTail())
	}
	if code := b.process.ExitCode(); code != b.cleanExit {
		return fmt.Errorf("the broker at %s exited with status %d\n%s", b.Addr, code, b.LogTail())
	}
	return nil
}

// Kill ends the broker as `kill -9` does, and waits until it is gone.
func (b *Broker) Kill() {
	if b.process != nil {
		b.process.Kill()
		b.process = nil
	}
}

// Pause freezes the broker with SIGSTOP.
func (b *Broker) Pause() error { return b.signal(syscall.SIGSTOP) }

// Resume lets a paused broker go on.
func (b *Broker) Resume() error { return b.signal(syscall.SIGCONT) }

func (b *Broker) signal(sig syscall.Signal) error {
	if b.process == nil {
		return fmt.Errorf("the broker at %s is not running", b.Addr)
	}
	return b.process.Signal(sig)
}

// Crashed returns an error if the broker has exited without being stopped or killed.
func (b *Broker) Crashed() error {
	if b.process == nil {
		return nil
	}
	select {
	case <-b.process.Done():
		return fmt.Errorf("the broker at %s exited by itself with status %d\n%s",
			b.Addr, b.process.ExitCode(), b.LogTail())
	default:
		return nil
	}
}

// Wipe kills the broker and deletes its data, so that Start finds a new disk.
func (b *Broker) Wipe() error {
	b.Kill()
	return os.RemoveAll(b.DataDir)
}

// Restart stops the broker cleanly and starts it again.
func (b *Broker) Restart(ctx context.Context) error {
	if err := b.Stop(); err != nil {
		return err
	}
	return b.Start(ctx)
}

// Close kills the broker and gives up its ports. Its directory stays.
func (b *Broker) Close() {
	b.Kill()
	for _, p := range b.ports {
		p.release()
	}
	b.ports = nil
}

// LogTail returns the end of the broker's log, for a failure message.
func (b *Broker) LogTail() string { return logTail(b.LogFile) }

func logTail(file string) string {
	log, err := os.Open(file)
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err.Error()
	}
	tail, err := io.ReadAll(io.NewSectionReader(log, max(0, size-logTailBytes), logTailBytes))
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("end of %s:\n%s", file, tail)
}
