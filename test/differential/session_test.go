package differential

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/raw"
)

// side is one of the two brokers.
type side struct {
	addr, saslAddr string
	// lags is set for Kafka, which answers an admin request before it has applied
	// the change. Partita gets no such grace: its changes must show at once.
	lags bool
}

func sideOf(b *broker.Broker, lags bool) side { return side{b.Addr, b.Secure[saslListener], lags} }

// exchange is one step of a transcript.
type exchange struct {
	apiVersion
	label string
	reply *node
}

// session is one run of a scenario against one broker. The embedded connection
// carries the scenario's requests, unless it opens more.
type session struct {
	*conn
	t          *testing.T
	side       side
	prefix     string // of every topic and group, to keep concurrent runs apart
	versions   map[kmsg.Key]int16
	normaliser *normaliser
	transcript []exchange
	barriers   int
	// observer carries the requests that poll for a state, so that they never queue behind a parked one.
	observer *conn
}

func newSession(t *testing.T, side side, prefix string, versions map[kmsg.Key]int16) *session {
	s := &session{
		t: t, side: side, prefix: prefix, versions: maps.Clone(versions), normaliser: newNormaliser(side.addr, prefix),
	}
	s.conn, s.observer = s.dial(), s.dial()
	return s
}

// name makes a topic or group name that belongs to this run.
func (s *session) name(suffix string) string { return s.prefix + "-" + suffix }

func (s *session) since(key kmsg.Key, version int16) bool { return s.versions[key] >= version }

// conn is a connection that dials again after the broker has closed it.
type conn struct {
	s    *session
	addr string
	raw  *raw.Conn
}

func (s *session) dial() *conn     { return s.dialAt(s.side.addr) }
func (s *session) dialSASL() *conn { return s.dialAt(s.side.saslAddr) }

func (s *session) dialAt(addr string) *conn {
	c := &conn{s: s, addr: addr}
	c.redial()
	s.t.Cleanup(func() { c.raw.Close() })
	return c
}

func (c *conn) redial() {
	fresh, err := raw.Dial(c.addr)
	testutil.Must(c.s.t, err)
	c.raw = fresh
}

// prepare frames a request at this run's version.
func (c *conn) prepare(req kmsg.Request) raw.Call {
	req.SetVersion(c.s.versions[kmsg.Key(req.Key())])
	return c.raw.Prepare(req)
}

// write sends bytes. If the broker has hung up, the next read shows it.
func (c *conn) write(data []byte) {
	if err := c.raw.Write(data); !errors.Is(err, raw.ErrClosed) {
		testutil.Must(c.s.t, err)
	}
}

// send sends a request and leaves its reply for receive.
func (c *conn) send(req kmsg.Request) raw.Call {
	call := c.prepare(req)
	c.write(call.Frame)
	return call
}

// receive adds the reply to call, or the fact that the broker hung up, to the transcript.
func (c *conn) receive(label string, call raw.Call) kmsg.Response {
	s, resp := c.s, call.Response
	step := exchange{apiVersion: apiVersion{kmsg.Key(resp.Key()), resp.GetVersion()}, label: label}
	switch err := c.raw.Receive(call); {
	case errors.Is(err, raw.ErrClosed):
		step.reply = leaf("connection closed")
		c.raw.Close()
		c.redial()
	case err != nil:
		s.t.Fatalf("%s, from %s: %v", label, s.side.addr, err)
	default:
		s.normaliser.addr = c.addr // a reply must name the listener that it came from
		step.reply = s.normaliser.reply(resp)
	}
	s.transcript = append(s.transcript, step)
	return resp
}

// do sends a request and adds its reply to the transcript.
func (c *conn) do(label string, req kmsg.Request) kmsg.Response {
	resp := c.receive(label, c.send(req))
	if slices.Contains(metadataChanges, kmsg.Key(req.Key())) {
		c.s.settle()
	}
	return resp
}

// quietly sends a request whose reply is not compared.
func (c *conn) quietly(req kmsg.Request) kmsg.Response {
	call := c.send(req)
	testutil.Must(c.s.t, c.raw.Receive(call))
	return call.Response
}

var metadataChanges = about(kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.AlterConfigs,
	kmsg.IncrementalAlterConfigs)

// settle waits until a lagging broker has applied every change that it has
// acknowledged. Kafka applies updates one at a time, and shows each in its
// metadata before its logs and coordinators have seen it. So the first marker
// shows that the change has arrived, and the second that its update is complete.
func (s *session) settle() {
	if !s.side.lags {
		return
	}
	marker := topicResource("s0-marker-" + s.prefix)
	if s.barriers == 0 {
		s.observer.quietly(createTopics(newTopic(marker.name, 1)))
	}
	for range 2 {
		s.barriers++
		want := strconv.Itoa(s.barriers)
		s.observer.quietly(alterIncrementally(marker, set("retention.bytes", want)))
		testutil.Eventually(s.t, func() error {
			reply := s.observer.quietly(describeConfigs(marker, "retention.bytes")).(*kmsg.DescribeConfigsResponse)
			got := reply.Resources[0]
			if len(got.Configs) == 0 || *got.Configs[0].Value != want {
				return fmt.Errorf("marker %s is not visible", want)
			}
			return nil
		})
	}
}

// awaitCoordinators has the offsets topic created and loaded, and producer ids allocated, which
// Kafka does on first use.
func (s *session) awaitCoordinators() {
	testutil.Eventually(s.t, func() error {
		resp := s.quietly(findCoordinator(groupKey, "any")).(*kmsg.FindCoordinatorResponse)
		return kerr.ErrorForCode(resp.Coordinators[0].ErrorCode)
	})
	testutil.Eventually(s.t, func() error {
		// Consecutive letters hash to consecutive partitions, so these reach all three.
		for _, group := range []string{"a", "b", "c"} {
			resp := s.quietly(fetchOffsets(group)).(*kmsg.OffsetFetchResponse)
			if err := kerr.ErrorForCode(resp.Groups[0].ErrorCode); err != nil {
				return err
			}
		}
		return kerr.ErrorForCode(s.quietly(kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse).ErrorCode)
	})
}

// topic names a topic both ways, so that a request can use whichever its version wants.
type topic struct {
	name string
	id   [16]byte
}

// topic creates a topic. Settings are pairs of name and value.
func (s *session) topic(suffix string, partitions int32, settings ...string) topic {
	name := s.name(suffix)
	created := s.quietly(createTopics(newTopic(name, partitions, settings...))).(*kmsg.CreateTopicsResponse).Topics[0]
	testutil.Must(s.t, kerr.ErrorForCode(created.ErrorCode))
	s.settle()
	found := s.quietly(metadata(name)).(*kmsg.MetadataResponse).Topics[0]
	testutil.Must(s.t, kerr.ErrorForCode(found.ErrorCode))
	s.normaliser.topicID(name, found.TopicID)
	return topic{name, found.TopicID}
}

// missing is a topic that does not exist.
func (s *session) missing() topic {
	return topic{s.name("missing"), [16]byte{0: 0x5a, 15: 0xa5}}
}
