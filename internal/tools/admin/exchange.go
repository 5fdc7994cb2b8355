package admin

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
)

// ErrNotKafka means that what came back on a connection is no reply to the request.
var ErrNotKafka = errors.New("it is not a listener for Kafka clients")

// Exchange frames requests on one connection, one at a time, without the client library. That
// refuses the API keys that it does not know, such as Partita's own.
type Exchange struct {
	Socket        io.ReadWriter
	ClientID      string
	MaxReplyBytes uint32

	correlation int32
}

// Request implements kmsg.Requestor, for a request that has its version set.
// The socket's owner must close it when ctx ends.
func (e *Exchange) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	e.correlation++
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(e.ClientID))
	body, err := e.roundTrip(formatter.AppendRequest(nil, request, e.correlation))
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	header := kbin.Reader{Src: body}
	correlation := header.Int32()
	if request.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	reply := request.ResponseKind()
	reply.SetVersion(request.GetVersion())
	if correlation != e.correlation || !header.Ok() || reply.ReadFrom(header.Src) != nil {
		return nil, ErrNotKafka
	}
	return reply, nil
}

func (e *Exchange) roundTrip(frame []byte) ([]byte, error) {
	// A broker that refuses our certificate says so and hangs up, perhaps before this write. The read finds its reason.
	_, _ = e.Socket.Write(frame)
	var size uint32
	if err := binary.Read(e.Socket, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > e.MaxReplyBytes {
		return nil, ErrNotKafka
	}
	body, err := io.ReadAll(io.LimitReader(e.Socket, int64(size)))
	if err == nil && len(body) < int(size) {
		err = io.ErrUnexpectedEOF
	}
	return body, err
}

// Refusal joins a reply's error code and its optional message. It is nil for nil.
func Refusal(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && message != "" && message != code.Description {
		return &kafka.Error{Code: code, Message: message}
	}
	return err
}
