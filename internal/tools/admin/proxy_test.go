package admin_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"reflect"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/admin"
)

// proxy stands between a client and the test's brokers, and sees every request.
type proxy struct {
	addrs []string
	// alter may change a reply. If it returns false, the connection falls silent, as a broker's does
	// behind a request that hangs.
	alter func(kmsg.Response) bool

	mu       sync.Mutex
	requests []kmsg.Request
}

func hide(api kmsg.Key) func(kmsg.Response) bool {
	return func(reply kmsg.Response) bool {
		if versions, ok := reply.(*kmsg.ApiVersionsResponse); ok {
			versions.ApiKeys = slices.DeleteFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
				return k.ApiKey == int16(api)
			})
		}
		return true
	}
}

func stall(api kmsg.Key) func(kmsg.Response) bool {
	return func(reply kmsg.Response) bool { return reply.Key() != int16(api) }
}

func deny(api kmsg.Key) func(kmsg.Response) bool {
	var refuse func(reflect.Value)
	refuse = func(v reflect.Value) {
		for i := 0; v.Kind() == reflect.Slice && i < v.Len(); i++ {
			refuse(v.Index(i))
		}
		for i := 0; v.Kind() == reflect.Struct && i < v.NumField(); i++ {
			if v.Type().Field(i).Name == "ErrorCode" {
				v.Field(i).SetInt(int64(kerr.ClusterAuthorizationFailed.Code))
			}
			refuse(v.Field(i))
		}
	}
	return func(reply kmsg.Response) bool {
		if reply.Key() == int16(api) {
			refuse(reflect.ValueOf(reply).Elem())
		}
		return true
	}
}

func (p *proxy) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(p.addrs...), kgo.DisableClientMetrics(),
		kgo.Dialer(p.dial))...)
}

// sendOwn goes straight to the only node.
func (p *proxy) sendOwn(ctx context.Context, _ int32, request kmsg.Request) (kmsg.Response, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", p.addrs[0])
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	exchange := admin.Exchange{Socket: socket, MaxReplyBytes: 1 << 20}
	return exchange.Request(ctx, request)
}

func (p *proxy) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	broker, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go func() {
		defer broker.Close()
		defer far.Close()
		for p.relay(far, broker) {
		}
	}()
	return near, nil
}

// relay passes on one request and its reply.
func (p *proxy) relay(client, broker net.Conn) bool {
	frame, ok := readFrame(client)
	if !ok || !writeFrame(broker, frame) {
		return false
	}
	header := kbin.Reader{Src: frame}
	request := kmsg.RequestForKey(header.Int16())
	request.SetVersion(header.Int16())
	header.Int32()
	header.NullableString()
	if request.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	frame, ok = readFrame(broker)
	if !ok || request.ReadFrom(header.Src) != nil {
		return false
	}
	p.mu.Lock()
	p.requests = append(p.requests, request)
	p.mu.Unlock()

	reply, headerBytes := request.ResponseKind(), 4
	if request.IsFlexible() && request.Key() != int16(kmsg.ApiVersions) {
		headerBytes++
	}
	if p.alter != nil && reply.ReadFrom(frame[headerBytes:]) == nil {
		if !p.alter(reply) {
			_, _ = io.Copy(io.Discard, client) // until it gives up
			return false
		}
		frame = reply.AppendTo(slices.Clone(frame[:headerBytes]))
	}
	return writeFrame(client, frame)
}

func readFrame(from io.Reader) ([]byte, bool) {
	var size uint32
	if binary.Read(from, binary.BigEndian, &size) != nil {
		return nil, false
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(from, frame)
	return frame, err == nil
}

func writeFrame(to io.Writer, frame []byte) bool {
	_, err := to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err == nil
}
