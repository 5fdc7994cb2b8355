package peer

import (
	"context"

	"github.com/partita-log/partita/internal/kafka"
)

// Call is call, for the watermarks service.
func (t *Transport) Call(ctx context.Context, node kafka.NodeID, service Service, request []byte) ([]byte, error) {
	return t.call(ctx, node, service, request)
}

// HandleCalls is handleCalls, for the watermarks service.
func (t *Transport) HandleCalls(service Service, answer func(context.Context, kafka.NodeID, []byte) ([]byte, error)) {
	t.handleCalls(service, answer)
}
