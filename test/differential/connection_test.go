package differential

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var connectionScenarios = []scenario{
	{name: "api versions", apis: about(kmsg.ApiVersions), run: apiVersionsScenario},
	{name: "malformed frames", apis: about(kmsg.Metadata), run: malformedFrames},
	{name: "retired produce versions", run: retiredProduceVersions},
	{name: "pipelining", apis: about(kmsg.Produce), run: pipelining},
}

// Positions in a request's frame.
const (
	keyAt      = 4
	versionAt  = 6
	clientIDAt = 12
	headerEnd  = clientIDAt + 2 + len("raw")
)

func apiVersions(software string) *kmsg.ApiVersionsRequest {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = software, "1.0"
	return req
}

func apiVersionsScenario(s *session) {
	s.do("plain", apiVersions("raw"))
	s.do("bad software name", apiVersions("no spaces allowed"))
	s.do("empty software name", apiVersions(""))

	tooNew := s.prepare(apiVersions("raw"))
	binary.BigEndian.PutUint16(tooNew.Frame[versionAt:], 999)
	tooNew.Response.SetVersion(0)
	if s.since(kmsg.ApiVersions, 3) { // a future version has the flexible header
		s.write(tooNew.Frame)
		s.receive("too new", tooNew)
	}

	cluster := s.quietly(metadata()).(*kmsg.MetadataResponse).ClusterID
	for _, c := range []struct {
		label   string
		cluster *string
		node    int32
	}{
		{"right cluster and node", cluster, 1},
		{"wrong node", cluster, 2},
		{"wrong cluster", new("AAAAAAAAAAAAAAAAAAAAAQ"), 1},
		{"cluster without node", cluster, -1},
		{"node without cluster", nil, 1},
	} {
		req := apiVersions("raw")
		req.ClusterID, req.NodeID = c.cluster, c.node
		s.dial().do(c.label, req)
	}
}

// resize makes a frame's size field true again after an edit.
func resize(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func put16(at int, value int16) func([]byte) []byte {
	return func(frame []byte) []byte {
		binary.BigEndian.PutUint16(frame[at:], uint16(value))
		return frame
	}
}

func sizeField(size int32) func([]byte) []byte {
	return func(frame []byte) []byte {
		binary.BigEndian.PutUint32(frame, uint32(size))
		return frame
	}
}

func malformedFrames(s *session) {
	bystander := s.dial()
	for _, c := range []struct {
		label string
		edit  func(frame []byte) []byte
	}{
		{"negative size", sizeField(-1)},
		{"size past the limit", sizeField(100<<20 + 1)},
		{"largest size", sizeField(math.MaxInt32)},
		{"empty frame", func(f []byte) []byte { return resize(f[:4]) }},
		{"half a header", func(f []byte) []byte { return resize(f[:9]) }},
		{"no body", func(f []byte) []byte { return resize(f[:headerEnd]) }},
		{"cut body", func(f []byte) []byte { return resize(f[:len(f)-8]) }},
		{"unknown key", put16(keyAt, 9999)},
		{"negative key", put16(keyAt, -1)},
		{"controller's key", put16(keyAt, kmsg.Vote.Int16())},
		{"version too new", put16(versionAt, 99)},
		{"negative version", put16(versionAt, -1)},
		{"client id past the frame", put16(clientIDAt, math.MaxInt16)},
		{"forged count", func(f []byte) []byte {
			if s.since(kmsg.Metadata, 9) {
				return resize(append(f[:headerEnd], 0, 0xff, 0xff, 0xff, 0x7f))
			}
			return resize(append(f[:headerEnd], 0x7f, 0xff, 0xff, 0xff))
		}},
		{"HTTP", func([]byte) []byte { return []byte("GET / HTTP/1.1\r\n\r\n") }},
		{"null client id", func(f []byte) []byte {
			return resize(slices.Concat(f[:clientIDAt], []byte{0xff, 0xff}, f[headerEnd:]))
		}},
		{"trailing bytes", func(f []byte) []byte { return resize(append(f, 1, 2, 3)) }},
	} {
		call := s.prepare(metadata("not/a/topic"))
		s.write(c.edit(call.Frame))
		s.receive(c.label, call)
		bystander.do("after "+c.label, metadata("not/a/topic"))
	}

	call := s.prepare(metadata("not/a/topic"))
	for b := range slices.Chunk(call.Frame, 1) {
		s.write(b)
	}
	s.receive("a byte at a time", call)

	good, bad := s.prepare(metadata("not/a/topic")), s.prepare(metadata("not/a/topic"))
	s.write(slices.Concat(good.Frame, put16(keyAt, 9999)(bad.Frame)))
	s.receive("good before bad", good)
	s.receive("bad after good", bad)
}

func retiredProduceVersions(s *session) {
	t := s.topic("t", 1)
	for version := range int16(firstUsableProduce) {
		s.versions[kmsg.Produce] = version
		s.do(fmt.Sprint("version ", version), produce(t, 0, records(1).bytes()))
	}
	s.do("nothing written", listOffsets(t, latest, 0))
}

func pipelining(s *session) {
	t := s.topic("t", 2)
	parked := waiting(1, 100, fetch(from(t, 1, 0)))
	unanswered := produce(t, 0, records(4).bytes())
	unanswered.Acks = 0
	leaderOnly := produce(t, 0, records(5).bytes())
	leaderOnly.Acks = 1

	requests := []kmsg.Request{
		produce(t, 0, records(1).bytes()), produce(t, 0, records(2).bytes()), listOffsets(t, latest, 0),
		parked, produce(t, 1, records(3).bytes()), // the fetch must time out before this is appended
		unanswered, leaderOnly, produce(t, 0, []byte("not a batch")), produce(t, 0, records(6).bytes()),
		fetch(from(t, 0, 0)),
	}
	var frames []byte
	var receive []func()
	for i, req := range requests {
		call := s.prepare(req)
		frames = append(frames, call.Frame...)
		if req != kmsg.Request(unanswered) {
			receive = append(receive, func() { s.receive(fmt.Sprint("request ", i), call) })
		}
	}
	s.write(frames)
	for _, next := range receive {
		next()
	}

	failing := produce(t, 7, records(1).bytes())
	failing.Acks = 0
	s.receive("an error without acks", s.send(failing))
}
