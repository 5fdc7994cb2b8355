package quorum

import (
	"context"
	"fmt"

	"github.com/partita-log/partita/internal/cluster/peer"
)

// requestKind is the first byte of a request to the Join service, whose
// connections carry one request and its reply. A new layout takes a new kind.
type requestKind uint8

const (
	askPeers    requestKind = iota + 1 // which founders were you given?
	askToJoin                          // milliseconds since the first attempt (8)
	askToRemove                        // node id (4)
	askStatus
	askRack // of a founder
)

// replyKind is the first byte of a reply.
type replyKind uint8

const (
	replyUnknown replyKind = iota // this node does not serve the request
	replyDone                     // what was asked for: the founders, a snapshot, nothing, or the status
	replyLater                    // the address to ask next, or nothing
	replyRefused                  // a sentence that says why
)

// maxRequestBytes is far above any request that this release makes.
const maxRequestBytes = 4096

type reply struct {
	kind replyKind
	body []byte
}

func later(address string) reply { return reply{replyLater, []byte(address)} }

func refusef(format string, args ...any) reply {
	return reply{replyRefused, fmt.Appendf(nil, format, args...)}
}

// answering makes a handler for the Join service.
func answering(
	answer func(ctx context.Context, from peer.Identity, kind requestKind, body []byte) reply,
) func(context.Context, *peer.Conn) {
	return func(ctx context.Context, conn *peer.Conn) {
		conn.Limit(maxRequestBytes)
		request, err := conn.ReceiveWithin(MaxWait)
		if err != nil || len(request) == 0 {
			return
		}
		r := answer(ctx, conn.Identity(), requestKind(request[0]), request[1:])
		_ = conn.Send([]byte{byte(r.kind)}, r.body) // whoever misses the reply asks again
	}
}

// request asks its question and closes the connection.
func request(ctx context.Context, conn *peer.Conn, kind requestKind, body []byte) (reply, error) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, MaxWait)
	defer cancel()
	answer, err := conn.Exchange(ctx, append([]byte{byte(kind)}, body...))
	if err != nil {
		return reply{}, err
	}
	if len(answer) == 0 {
		return reply{}, errMalformed
	}
	return reply{replyKind(answer[0]), answer[1:]}, nil
}
