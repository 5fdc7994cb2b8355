package api

import (
	"context"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/wire"
)

func routingTable() []route {
	return slices.Concat([]route{
		serveFrame(kmsg.Produce, 3, 13, (*Server).produce).upTo(math.MaxInt32),
		serveFrame(kmsg.Fetch, 4, 18, (*Server).fetch),
		serve(1, 11, (*Server).listOffsets),
		serve(0, 5, (*Server).apiVersions).upTo(64 << 10),
		serve(0, 2, (*Server).deleteRecords),
		serve(0, 5, (*Server).initProducerID),
		serve(2, 4, (*Server).offsetForLeaderEpoch),
		serve(1, 5, (*Server).describeLogDirs),
	},
	// Each helper: add your family's slice on a line of its own here, and commit it with your files.
	)
}

// defaultMaxBytes bounds a request that kmsg decodes, which can take many times its size.
// It admits a Fetch or a commit for 100,000 partitions.
const defaultMaxBytes = 8 << 20

// route is how one API is served.
type route struct {
	key           kmsg.Key
	min, max      int16
	firstFlexible int16
	maxBytes      int // socket.request.max.bytes also applies
	serve         frameHandler
}

type frameHandler func(*Server, context.Context, *caller, *request) (wire.Reply, error)

// serveFrame is for an API that reads or writes its own bytes.
func serveFrame(key kmsg.Key, oldest, newest int16, handler frameHandler) route {
	r := route{key: key, min: oldest, max: newest, maxBytes: defaultMaxBytes, serve: handler}
	for probe := key.Request(); r.firstFlexible <= newest; r.firstFlexible++ {
		if probe.SetVersion(r.firstFlexible); probe.IsFlexible() {
			break
		}
	}
	return r
}

// serve is for an API whose handler takes a decoded request and returns its reply.
func serve[Req kmsg.Request, Resp kmsg.Response](oldest, newest int16, handler func(*Server, context.Context, *caller, Req) Resp) route {
	var none Req
	return serveFrame(kmsg.Key(none.Key()), oldest, newest, func(s *Server, ctx context.Context, c *caller, r *request) (wire.Reply, error) {
		req := r.key.Request().(Req)
		if err := r.decode(req); err != nil {
			return nil, err
		}
		return &message{header: r.header, body: handler(s, ctx, c, req)}, nil
	})
}

func (r route) upTo(maxBytes int) route {
	r.maxBytes = maxBytes
	return r
}

// immediate is part of every reply that waits for nothing.
type immediate struct{}

func (immediate) Ready() bool          { return true }
func (immediate) Wait(context.Context) {}

// message is a reply that kmsg encodes.
type message struct {
	immediate
	header
	body kmsg.Response
}

func (m *message) Write(w *wire.Writer) error { return m.send(w, m.body) }
