// Package broker runs Partita or Apache Kafka as a child process on loopback,
// for tests and benchmarks that treat a broker as a black box. It also runs
// Kafka's command-line tools.
//
// A Broker keeps its address and data across Stop, Kill and Start, so clients
// can stay connected through a restart. Its methods must not be called
// concurrently.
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
	// FileLimit caps the open descriptors, as `ulimit -n` does. Zero inherits the limit.
	FileLimit int
	// Heap is Kafka's heap size in the JVM's notation, "1g" if empty. Partita ignores it.
	Heap string
}

// Broker is one broker, running or not.
type Broker struct {
	// Addr is the host and port that Kafka clients connect to.
	Addr string
	// HTTPAddr is Partita's HTTP address. It is empty for Kafka.
	HTTPAddr string
	// DataDir holds the broker's data.
	DataDir string
	// LogFile collects the output of every run.
	LogFile string

	argv      []string
	cleanExit int // the exit status after a clean shutdown on SIGTERM
	ports     []port
	process   *Process // nil while stopped
}

// prepare reserves the broker's client port and one more, for HTTP or the controller.
func prepare(opts Options) (*Broker, error) {
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	b := &Broker{DataDir: filepath.Join(dir, "data"), LogFile: filepath.Join(dir, "broker.log")}
	for range 2 {
		p, err := reservePort()
		if err != nil {
			b.Close()
			return nil, err
		}
		b.ports = append(b.ports, p)
	}
	b.Addr = b.ports[0].addr
	if opts.FileLimit > 0 {
		b.argv = []string{"sh", "-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(opts.FileLimit)}
	}
	return b, nil
}

// Start runs a stopped broker on its data and returns once it serves clients.
func (b *Broker) Start(ctx context.Context) error {
	if b.process != nil {
		return fmt.Errorf("the broker at %s is already running", b.Addr)
	}
	log, err := os.OpenFile(b.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(b.argv[0], b.argv[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	if b.process, err = Spawn(cmd); err != nil {
		return err
	}
	if err := b.awaitReady(ctx); err != nil {
		b.Kill()
		return fmt.Errorf("start the broker at %s: %w\n%s", b.Addr, err, b.LogTail())
	}
	return nil
}

func (b *Broker) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		err := probe(ctx, b.Addr)
		if err == nil {
			return nil
		}
		select {
		case <-b.process.Done():
			return fmt.Errorf("it exited with status %d", b.process.ExitCode())
		case <-ctx.Done():
			return fmt.Errorf("%w; the last probe said: %w", ctx.Err(), err)
		case <-time.After(pollInterval):
		}
	}
}

// probe succeeds once the broker lists itself in its metadata.
func probe(ctx context.Context, addr string) error {
	// The client backs off after a refused dial, which would blur start-up times.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	conn.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	resp, err := req.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	if len(resp.Brokers) == 0 {
		return errors.New("its metadata lists no broker")
	}
	return nil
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
func (b *Broker) LogTail() string {
	log, err := os.Open(b.LogFile)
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
	return fmt.Sprintf("end of %s:\n%s", b.LogFile, tail)
}
