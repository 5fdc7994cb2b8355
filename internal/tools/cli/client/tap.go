package client

import (
	"encoding/binary"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sizeBytes        = 4
	requestHeadBytes = 8 // the key, the version and the correlation id
	replyHeadBytes   = 4 // the correlation id
	// maxTappedBytes has room for a reply about 100,000 partitions.
	maxTappedBytes = 8 << 20
	// maxAwaited is above the requests that the library has in flight. With acks=0 no reply ever comes.
	maxAwaited = 256
)

// tap shows the replies to Produce on a connection to an observer. The client library has no hook for them.
type tap struct {
	net.Conn
	observe        func(*kmsg.ProduceResponse)
	sent, received frames

	mu      sync.Mutex
	awaited map[int32]int16 // the version of each Produce, by correlation id
}

func newTap(conn net.Conn, observe func(*kmsg.ProduceResponse)) *tap {
	t := &tap{Conn: conn, observe: observe, awaited: map[int32]int16{}}
	t.sent = frames{headBytes: requestHeadBytes, onHead: t.noteRequest}
	t.received = frames{headBytes: replyHeadBytes, onHead: t.awaits, onFrame: t.noteReply}
	return t
}

func (t *tap) Write(data []byte) (int, error) {
	t.sent.feed(data) // first, or the reply could overtake the note
	return t.Conn.Write(data)
}

func (t *tap) Read(data []byte) (int, error) {
	n, err := t.Conn.Read(data)
	t.received.feed(data[:n])
	return n, err
}

func (t *tap) noteRequest(head []byte) (whole bool) {
	r := kbin.Reader{Src: head}
	key := r.Int16()
	version := r.Int16()
	correlation := r.Int32()
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.awaited, correlation-maxAwaited) // the ids count up by one
	if key == kmsg.Produce.Int16() {
		t.awaited[correlation] = version
	}
	return false
}

func (t *tap) versionOf(reply []byte) (version int16, awaited bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	version, awaited = t.awaited[int32(binary.BigEndian.Uint32(reply))]
	return version, awaited
}

func (t *tap) awaits(head []byte) bool {
	_, awaited := t.versionOf(head)
	return awaited
}

func (t *tap) noteReply(frame []byte) {
	version, _ := t.versionOf(frame)
	reply, body := &kmsg.ProduceResponse{Version: version}, kbin.Reader{Src: frame[replyHeadBytes:]}
	if reply.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	if reply.ReadFrom(body.Src) == nil { // the library reports a reply that is malformed
		t.observe(reply)
	}
}

// frames finds Kafka's frames in one direction of a connection, however it is cut into reads or writes.
type frames struct {
	headBytes int
	onHead    func(head []byte) (whole bool) // says whether onFrame wants the frame
	onFrame   func(frame []byte)

	kept  []byte // of the current frame, from its size on
	whole bool
	skip  int64 // bytes until the next frame, once nothing more is kept
}

func (f *frames) feed(data []byte) {
	for len(data) > 0 {
		if f.skip > 0 {
			skipped := min(f.skip, int64(len(data)))
			f.skip, data = f.skip-skipped, data[skipped:]
			continue
		}
		taken := min(f.wanted()-len(f.kept), len(data))
		f.kept, data = append(f.kept, data[:taken]...), data[taken:]
		if len(f.kept) == f.wanted() {
			f.step()
		}
	}
}

func (f *frames) size() int64 { return int64(binary.BigEndian.Uint32(f.kept)) }

// wanted is the length that kept must have for the next step.
func (f *frames) wanted() int {
	switch {
	case len(f.kept) < sizeBytes:
		return sizeBytes
	case f.whole:
		return sizeBytes + int(f.size())
	}
	return sizeBytes + int(min(f.size(), int64(f.headBytes)))
}

func (f *frames) step() {
	body := f.kept[sizeBytes:]
	switch {
	case f.whole:
		f.onFrame(body)
	case len(body) == f.headBytes && f.onHead(body) && f.size() > int64(len(body)) && f.size() <= maxTappedBytes:
		f.whole = true
		return
	}
	f.skip = f.size() - int64(len(body))
	f.kept, f.whole = f.kept[:0], false
}
