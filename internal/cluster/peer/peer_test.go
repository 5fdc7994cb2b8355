package peer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka"
)

var ours = Membership{
	Cluster: kafka.UUID{1}, Generation: 5, Addresses: map[kafka.NodeID]string{0: "n0:1", 1: "n1:1", 2: "n1:1"},
}

func start(t *testing.T, options Options) *Transport {
	options.RaftID, options.Level, options.Logger = uint64(100+options.Node), oldestLevel, cmp.Or(options.Logger,
		slog.New(slog.DiscardHandler))
	options.Address = options.Listener.Addr().String()
	transport := New(options)
	t.Cleanup(transport.Close)
	transport.SetMembership(ours)
	transport.handleCalls(LogEnds, func(_ context.Context, from kafka.NodeID, request []byte) ([]byte, error) {
		if len(request) == 0 {
			return nil, kafka.Errorf(kerr.InvalidRequest, "node %d said nothing", from)
		}
		return request, nil
	})
	return transport
}

func startAt(t *testing.T, network *peertest.Network, node kafka.NodeID, host string) *Transport {
	listener, err := network.Listen(host + ":1")
	testutil.Must(t, err)
	return start(t, Options{Node: node, Listener: listener, Dial: network.Dialer(host)})
}

func withPair(t *testing.T, test func(t *testing.T, network *peertest.Network, a, b *Transport)) {
	synctest.Test(t, func(t *testing.T) {
		network := peertest.New()
		test(t, network, startAt(t, network, 0, "n0"), startAt(t, network, 1, "n1"))
	})
}

func call(t *testing.T, from *Transport, to kafka.NodeID) error {
	_, err := from.call(t.Context(), to, LogEnds, []byte("x"))
	return err
}

func TestCallsOverTCP(t *testing.T) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testutil.Must(t, err)
		return listener
	}
	b := start(t, Options{Node: 7, Listener: listen()})
	a := start(t, Options{Node: 0, Listener: listen(), Peers: map[kafka.NodeID]string{7: b.Self().Address}})
	for _, size := range []int{1, growthBytes + 1, 3 * keptBufferBytes, 5} {
		request := bytes.Repeat([]byte("abc"), size)[:size]
		if reply, err := a.call(t.Context(), 7, LogEnds, request); err != nil || !bytes.Equal(reply, request) {
			t.Errorf("%d bytes came back as %d: %v", size, len(reply), err)
		}
	}
	if _, err := a.call(t.Context(), 7, LogEnds, nil); !errors.Is(err, kerr.InvalidRequest) ||
		err.Error() != "node 0 said nothing" {
		t.Errorf("the handler's error came back as %v", err)
	}
}

func TestOnlyADeadProcessCountsAsRefused(t *testing.T) {
	withPair(t, func(t *testing.T, network *peertest.Network, a, b *Transport) {
		testutil.Must(t, call(t, a, 1))
		network.Reset("n0", "n1")
		testutil.Must(t, call(t, a, 1))
		for _, cut := range [][2]string{{"n0", "n1"}, {"n1", "n0"}} {
			network.Cut(cut[0], cut[1])
			if err := call(t, a, 1); !errors.Is(err, context.DeadlineExceeded) || IsRefused(err) {
				t.Errorf("across a cut: %v", err)
			}
			network.Heal()
		}
		testutil.Must(t, call(t, a, 1))
		b.Close()
		if err := call(t, a, 1); !IsRefused(err) {
			t.Errorf("after a crash: %v", err)
		}
	})
}

func TestMovedNodeIsFoundWhereItAnnounced(t *testing.T) {
	withPair(t, func(t *testing.T, network *peertest.Network, a, b *Transport) {
		b.Close()
		testutil.Must(t, call(t, startAt(t, network, 1, "elsewhere"), 0))
		testutil.Must(t, call(t, a, 1))
	})
}

func TestRefusals(t *testing.T) {
	changed := func(change func(*Membership)) Membership {
		m := ours
		change(&m)
		return m
	}
	for want, c := range map[string]struct {
		theirs  Membership
		to      kafka.NodeID
		service Service
		expels  bool
	}{
		"belongs to cluster Ag": {changed(func(m *Membership) { m.Cluster = kafka.UUID{2} }), 1, LogEnds, false},
		"recovered without":     {changed(func(m *Membership) { m.Generation++ }), 1, LogEnds, true},
		"was removed": {
			changed(func(m *Membership) { m.Former = map[uint64]Reason{100: Removed} }), 1, LogEnds, true,
		},
		"has taken over node id 0": {
			changed(func(m *Membership) { m.Former = map[uint64]Reason{100: Replaced} }), 1, LogEnds, true,
		},
		"only its release knows": {
			changed(func(m *Membership) { m.Former = map[uint64]Reason{100: 99} }), 1, LogEnds, false,
		},
		"answered in place":         {ours, 2, LogEnds, false},
		"lacks this service":        {ours, 1, 99, false},
		"is not ready":              {ours, 1, Replication, false},
		`node 1 at "n1:1" is not r`: {Membership{}, 1, LogEnds, false},
	} {
		withPair(t, func(t *testing.T, _ *peertest.Network, a, b *Transport) {
			b.SetMembership(c.theirs)
			_, err := a.Dial(t.Context(), c.to, c.service)
			if err == nil || !strings.Contains(err.Error(), want) || IsRefused(err) ||
				(len(a.Expelled()) > 0) != c.expels || len(b.Expelled()) > 0 {
				t.Errorf("got %v and %d expulsions, want %q", err, len(a.Expelled()), want)
			}
		})
	}
}

func TestLaterGenerationExpelsWhomItDials(t *testing.T) {
	withPair(t, func(t *testing.T, _ *peertest.Network, a, b *Transport) {
		recovered := ours
		recovered.Generation++
		a.SetMembership(recovered)
		if call(t, a, 1) == nil || (<-b.Expelled()).Reason != Superseded {
			t.Error("the old generation served the new")
		}
	})
}

func TestRemovalEndsConnections(t *testing.T) {
	withPair(t, func(t *testing.T, _ *peertest.Network, a, b *Transport) {
		conn, err := a.Dial(t.Context(), 1, LogEnds)
		testutil.Must(t, err)
		b.SetMembership(Membership{Cluster: ours.Cluster, Former: map[uint64]Reason{100: Removed}})
		if _, err := conn.ReceiveWithin(time.Second); !errors.Is(err, io.EOF) {
			t.Errorf("got %v, want a hang-up", err)
		}
	})
}

func framed(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)
}

func TestLaterReleases(t *testing.T) {
	withPair(t, func(t *testing.T, network *peertest.Network, a, _ *Transport) {
		for oldest, want := range map[int]Reason{0: accepted, 1: LevelsApart} {
			h := hello{service: LogEnds, to: 1, from: a.Self()}
			h.from.Level++
			if oldest > 0 {
				h.from.oldestLevel++
			}
			_, _, body, _ := envelope.Open(h.encode())
			socket, err := network.Dialer("n0")(t.Context(), "n1:1")
			testutil.Must(t, err)
			reply, err := a.newConn(socket, func() {}).Exchange(t.Context(),
				envelope.Seal(kindHello, helloVersion, append(body, "a new field"...)))
			testutil.Must(t, err)
			if answer, err := decodeHello(reply); err != nil || answer.reason != want {
				t.Errorf("got %+v, %v, want the verdict %d", answer, err, want)
			}
		}
	})
}

func TestStrangersAreHungUpOn(t *testing.T) {
	withPair(t, func(t *testing.T, network *peertest.Network, a, _ *Transport) {
		greeting := framed(hello{service: LogEnds, to: 1, from: a.Self()}.encode())
		for _, sent := range [][]byte{
			nil, []byte("GET / HTTP/1.1\r\n\r\n"), framed([]byte("hello")), greeting[:20],
			append(greeting, 0xff, 0, 0, 0),
		} {
			socket, err := network.Dialer("n0")(t.Context(), "n1:1")
			testutil.Must(t, err)
			_, err = socket.Write(sent)
			testutil.Must(t, errors.Join(err, socket.SetDeadline(time.Now().Add(2*handshakeTimeout))))
			if _, err := io.ReadAll(socket); err != nil {
				t.Errorf("after %q: %v", sent, err)
			}
		}
		testutil.Must(t, call(t, a, 1))
	})
}

func TestSendIsBounded(t *testing.T) {
	withPair(t, func(t *testing.T, _ *peertest.Network, a, b *Transport) {
		b.Handle(Heartbeat, func(ctx context.Context, _ *Conn) { <-ctx.Done() })
		conn, err := a.Dial(t.Context(), 1, Heartbeat)
		testutil.Must(t, err)
		if err := conn.Send(make([]byte, Heartbeat.maxMessageBytes()), []byte{0}); !errors.Is(err, errTooLarge) {
			t.Errorf("got %v for a message above the limit", err)
		}
		for err == nil {
			err = conn.Send(make([]byte, 1<<19))
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v from a peer that reads nothing", err)
		}
	})
}

func TestConnectionsAreBounded(t *testing.T) {
	withPair(t, func(t *testing.T, network *peertest.Network, a, _ *Transport) {
		var last *Conn
		for range MaxConnections {
			var err error
			last, err = a.Dial(t.Context(), 1, LogEnds)
			testutil.Must(t, err)
		}
		if err := call(t, a, 1); !strings.Contains(fmt.Sprint(err), "already has 1024 connections") {
			t.Errorf("the dialer got %v", err)
		}
		if err := call(t, startAt(t, network, 3, "n3"), 1); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("another dialer got %v", err)
		}
		testutil.Must(t, last.Close())
		synctest.Wait()
		testutil.Must(t, call(t, a, 1))
	})
}

var sampleHello = hello{Raft, 2, Removed, Identity{kafka.UUID{0xaa}, 3, 4, 5, 6, 7, 1, "a:1", kafka.UUID{0xbb}}}

// Every later release depends on these bytes.
func TestGoldenHello(t *testing.T) {
	body, err := hex.DecodeString("0207" + "00000002" + "aa000000000000000000000000000000" + "0000000000000003" +
		"00000004" +
		"0000000000000005" + "0000000000000006" + "0007" + "0001" + "04613a31")
	testutil.Must(t, err)
	wantBytes := envelope.Seal('P', 0, append(body, sampleHello.from.Directory[:]...))
	if got := sampleHello.encode(); !bytes.Equal(got, wantBytes) {
		t.Errorf("got %x, want %x", got, wantBytes)
	}
	want := sampleHello
	want.from.Directory = kafka.UUID{}
	if got, err := decodeHello(envelope.Seal('P', 0, body)); got != want || err != nil {
		t.Errorf("the hello of the first level is read as %+v, %v", got, err)
	}
}

func FuzzDecodeHello(f *testing.F) {
	_, _, body, _ := envelope.Open(sampleHello.encode())
	f.Add(body)
	f.Add(body[:len(body)-1])
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = decodeReply(0, body) // must not panic either
		h, err := decodeHello(envelope.Seal(kindHello, helloVersion, body))
		if again, _ := decodeHello(h.encode()); err == nil && again != h {
			t.Errorf("%+v came back as %+v", h, again)
		}
	})
}
