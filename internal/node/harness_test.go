package node_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/node/metrics"
)

// patience bounds every wait in these tests. Only a failure takes that long.
const patience = time.Minute

func wantList(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func verdict(code int16) string {
	if code == 0 {
		return "ok"
	}
	return kerr.TypedErrorForCode(code).Message
}

// broker is a real node on a real directory, with one connection for raw requests.
type broker struct {
	*node.Node
	*conn
	dir      string
	settings []string
}

// start takes settings as "name=value".
func start(t testing.TB, settings ...string) *broker {
	b := &broker{conn: &conn{t: t}, dir: t.TempDir(), settings: settings}
	b.start()
	t.Cleanup(b.stop)
	return b
}

func (b *broker) options() node.Options {
	var sources config.Sources
	for _, setting := range slices.Concat([]string{
		"log.dirs=" + b.dir, "listeners=PLAINTEXT://127.0.0.1:0", "http.listener=off", "log.journal.bytes=1048576",
		"log.reserve.bytes=0",
		"offsets.topic.num.partitions=1", "group.initial.rebalance.delay.ms=0",
	}, b.settings) {
		name, value, _ := strings.Cut(setting, "=")
		sources.Flags = append(sources.Flags, config.Assignment{Name: name, Value: value})
	}
	return node.Options{
		Settings: testutil.Get(config.Load(sources)), Logger: slog.New(slog.DiscardHandler),
		Instruments: node.Instruments{Metrics: metrics.Handler},
	}
}

func (b *broker) start() {
	b.Node = testutil.Get(node.Start(context.Background(), b.options()))
	b.conn = b.dial()
}

func (b *broker) stop() {
	_ = b.socket.Close()
	if err := b.Stop(); err != nil {
		b.t.Errorf("Stop: %v", err)
	}
}

func (b *broker) restart() {
	b.stop()
	b.start()
}

// conn sends raw requests, and checks that their replies come in order.
type conn struct {
	t      testing.TB
	socket net.Conn
	sent   int32
}

func (b *broker) dial() *conn {
	c := &conn{t: b.t, socket: testutil.Get(net.Dial("tcp", b.Addr()))}
	b.t.Cleanup(func() { _ = c.socket.Close() })
	return c
}

// send returns the correlation id.
func (c *conn) send(req kmsg.Request) int32 {
	c.sent++
	testutil.Get(c.socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, c.sent)))
	return c.sent
}

func readFrame(socket net.Conn) ([]byte, error) {
	size := make([]byte, 4)
	if err := socket.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(socket, size); err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size))
	_, err := io.ReadFull(socket, frame)
	return frame, err
}

func decodeReply(frame []byte, id int32, into kmsg.Response) error {
	in := kbin.Reader{Src: frame}
	if got := in.Int32(); got != id {
		return fmt.Errorf("got the reply to request %d, want %d", got, id)
	}
	if into.IsFlexible() && kmsg.Key(into.Key()) != kmsg.ApiVersions {
		kmsg.SkipTags(&in)
	}
	return errors.Join(in.Complete(), into.ReadFrom(in.Src))
}

func (c *conn) receive(req kmsg.Request, id int32) kmsg.Response {
	c.t.Helper()
	resp := req.ResponseKind()
	frame, err := readFrame(c.socket)
	if err == nil {
		err = decodeReply(frame, id, resp)
	}
	if err != nil {
		c.t.Fatalf("%s: %v", kmsg.NameForKey(req.Key()), err)
	}
	return resp
}

func (c *conn) ask(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	return c.receive(req, c.send(req))
}

func (c *conn) wantClosed() {
	c.t.Helper()
	if frame, err := readFrame(c.socket); !errors.Is(err, io.EOF) {
		c.t.Fatalf("got %x and %v, want the connection closed", frame, err)
	}
}

// topic has both of the names that requests use.
type topic struct {
	name string
	id   kafka.TopicID
}

func (c *conn) create(name string, partitions int32, settings ...string) topic {
	c.t.Helper()
	wanted := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	req := &kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{wanted},
	}
	created := c.ask(req).(*kmsg.CreateTopicsResponse).Topics[0]
	testutil.Equal(c.t, verdict(created.ErrorCode), "ok")
	return topic{name, created.TopicID}
}

func (c *conn) delete(t topic) {
	c.t.Helper()
	req := &kmsg.DeleteTopicsRequest{
		Version: 5, TimeoutMillis: int32(patience.Milliseconds()), TopicNames: []string{t.name},
	}
	testutil.Equal(c.t, verdict(c.ask(req).(*kmsg.DeleteTopicsResponse).Topics[0].ErrorCode), "ok")
}

func (c *conn) configure(t topic, name, value string) {
	c.t.Helper()
	req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
	}}}
	testutil.Equal(c.t, verdict(c.ask(req).(*kmsg.IncrementalAlterConfigsResponse).Resources[0].ErrorCode), "ok")
}
