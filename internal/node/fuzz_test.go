package node_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/kafka/ext"
)

// FuzzFrames sends one frame on a connection of its own. The node must answer
// in the request's version or hang up, and go on serving others.
func FuzzFrames(f *testing.F) {
	// The settings bound what a valid request can cost, and log.sync=false lets many more be tried.
	b := start(f, "log.sync=false", "max.partitions=200", "max.groups=200")
	events := b.create("events", 2)
	b.put(events, 0, "a", "k=b")
	for _, req := range seeds(b, events) {
		f.Add(kmsg.NewRequestFormatter().AppendRequest(nil, req, 7)[4:])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		socket := testutil.Get(net.Dial("tcp", b.Addr())).(*net.TCPConn)
		defer socket.Close()
		testutil.Get(0, socket.SetLinger(0))
		// The node may hang up before it has read it all. The end of the stream ends a request that waits.
		_, _ = socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
		_ = socket.CloseWrite()
		switch reply, err := readFrame(socket); {
		case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET):
		case err != nil:
			t.Fatal(err)
		default:
			checkReply(t, frame, reply)
		}
		select {
		case <-b.Done():
			t.Fatal(b.Stop())
		default:
		}
		other := &conn{t: t, socket: testutil.Get(net.Dial("tcp", b.Addr()))}
		defer other.socket.Close()
		testutil.Get(0, other.socket.(*net.TCPConn).SetLinger(0))
		other.ask(&kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}})
	})
}

func checkReply(t *testing.T, request, reply []byte) {
	key, version := kmsg.Key(binary.BigEndian.Uint16(request)), int16(binary.BigEndian.Uint16(request[2:]))
	resp := key.Response()
	if resp == nil { // one of our own
		resp = &ext.Message[map[string]any]{}
	}
	if key == kmsg.ApiVersions && verdict(int16(binary.BigEndian.Uint16(reply[4:]))) == "UNSUPPORTED_VERSION" {
		version = 0
	}
	resp.SetVersion(version)
	if err := decodeReply(reply, int32(binary.BigEndian.Uint32(request[4:])), resp); err != nil {
		t.Fatalf("the reply to %s v%d, %x: %v", key.Name(), version, reply, err)
	}
}

// seeds has each API that the node serves at its oldest and newest version.
func seeds(b *broker, events topic) (requests []kmsg.Request) {
	for _, api := range b.ask(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys {
		for _, version := range []int16{api.MinVersion, api.MaxVersion} {
			req := kmsg.RequestForKey(api.ApiKey)
			target := events
			if kmsg.Key(api.ApiKey) == kmsg.DeleteTopics { // the other seeds need theirs
				target = topic{name: "other"}
			}
			fill(reflect.ValueOf(req).Elem(), target)
			req.SetVersion(version)
			requests = append(requests, req)
		}
	}
	for _, codec := range []batch.Codec{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
		requests = append(requests, produceRequest(events, 1, -1, build(batch.NewBuilder(codec).From(1, 0, 0), "k=v")))
	}
	names := []string{events.name}
	requests = append(requests, ext.Request(ext.GrowthQuery{Topics: names}), ext.Request(ext.HoldsQuery{Topics: names}),
		ext.Request(ext.ReleaseQuery{Group: events.name, Topics: names}))
	incremental := fetchRequest(events, at(0, 0), at(1, 0))
	incremental.SessionEpoch = 0
	return append(requests, incremental, offsetsRequest(events, 1), deleteRecordsRequest(events, 1))
}

// fill gives every list one element, and names the topic wherever a name or an id fits.
func fill(v reflect.Value, t topic) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(t.name)
	case reflect.Array:
		v.Set(reflect.ValueOf(t.id).Convert(v.Type()))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), t)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), t)
	case reflect.Struct:
		if defaults, ok := reflect.TypeAssert[interface{ Default() }](v.Addr()); ok {
			defaults.Default()
		}
		for _, field := range v.Fields() {
			if field.CanSet() {
				fill(field, t)
			}
		}
	default:
	}
}
