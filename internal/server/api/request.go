package api

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/server/network"
)

// header is what a reply must know of its request.
type header struct {
	key         kmsg.Key
	version     int16
	correlation int32
	flexible    bool
}

// request is a frame that is being read.
type request struct {
	header
	frame *network.Frame
	in    kbin.Reader // what has not been read

	clock *workClock // nil unless the client has a quota of request time
	works bool       // the clock runs on after decoding
}

// begin reads the part of the header that is the same in every version.
func (r *request) begin(frame *network.Frame) {
	r.frame, r.in = frame, kbin.Reader{Src: frame.Bytes}
	r.key = kmsg.Key(r.in.Int16())
	r.version = r.in.Int16()
	r.correlation = r.in.Int32()
}

func (r *request) readHeader(c *caller, flexible bool) error {
	r.flexible = flexible
	// The client id is never a compact string, and null counts as empty.
	if id := r.in.Span(max(int(r.in.Int16()), 0)); string(id) != c.ClientID {
		c.ClientID = string(id)
	}
	r.skipTags()
	return r.malformed(r.in.Complete())
}

func (r *request) skipTags() {
	if r.flexible {
		kmsg.SkipTags(&r.in)
	}
}

func (r *request) malformed(err error) error {
	if errors.Is(err, kbin.ErrNotEnoughData) { // whose text speaks of a response
		err = errors.New("it ends before its last field")
	}
	if err != nil {
		return fmt.Errorf("a %s request of version %d is malformed: %w", r.key.Name(), r.version, err)
	}
	return nil
}

// decode reads the body. Byte fields point into the frame.
func (r *request) decode(into kmsg.Request) error {
	defer r.decoded()
	into.SetVersion(r.version)
	if into.ReadFrom(r.in.Src) != nil {
		return r.malformed(kbin.ErrNotEnoughData)
	}
	// Such a string could be stored, and then fit in no reply of an older version.
	if r.flexible && len(r.in.Src) > math.MaxInt16 && hasLongString(reflect.ValueOf(into)) {
		return r.malformed(errLongString)
	}
	return nil
}

// decoded comes before anything that the handler may wait for.
func (r *request) decoded() {
	r.frame.Decoded()
	if !r.works {
		r.clock.Pause()
	}
}

var errLongString = fmt.Errorf("it has a string of more than %d bytes", math.MaxInt16)

func hasLongString(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String:
		return v.Len() > math.MaxInt16
	case reflect.Pointer:
		return hasLongString(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields also describes each field, at many times the cost
			if hasLongString(v.Field(i)) {
				return true
			}
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			if hasLongString(v.Index(i)) {
				return true
			}
		}
	default:
	}
	return false
}

// appendTo starts a reply's frame, with room for its size.
func (h *header) appendTo(dst []byte) []byte {
	dst = kbin.AppendInt32(kbin.AppendInt32(dst, 0), h.correlation)
	if h.flexible && h.key != kmsg.ApiVersions { // a client must be able to read that one before it knows the version
		dst = append(dst, 0)
	}
	return dst
}

// appendLength starts an array or bytes. -1 is null.
func (h *header) appendLength(dst []byte, n int) []byte {
	if h.flexible {
		return kbin.AppendUvarint(dst, uint32(n+1))
	}
	return kbin.AppendInt32(dst, int32(n))
}

// frameSizeBytes start a frame, and do not count in its size.
const frameSizeBytes = 4

// setFrameSize completes a frame of which extra bytes are sent apart.
func setFrameSize(frame []byte, extra int) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameSizeBytes+extra))
}

// maxPooledReplyBytes keeps one huge reply from staying in memory.
const maxPooledReplyBytes = 1 << 20

var replyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// withBuffer lends encode an empty buffer, and takes back the one that it has grown into.
func withBuffer(encode func(buffer []byte) ([]byte, error)) error {
	pooled := replyBuffers.Get().(*[]byte)
	buffer, err := encode((*pooled)[:0])
	if cap(buffer) <= maxPooledReplyBytes {
		*pooled = buffer
		replyBuffers.Put(pooled)
	}
	return err
}

// send writes a whole reply.
func (h *header) send(w *network.Writer, body kmsg.Response) error {
	return withBuffer(func(frame []byte) ([]byte, error) {
		body.SetVersion(h.version)
		frame = body.AppendTo(h.appendTo(frame))
		if frame == nil {
			return nil, fmt.Errorf("the reply to a %s request does not fit version %d", h.key.Name(), h.version)
		}
		setFrameSize(frame, 0)
		return frame, w.Bytes(frame)
	})
}
