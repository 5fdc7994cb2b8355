package client

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Request sends a request that Admin has no method for, which makes a Conn a kmsg.Requestor.
func (c *Conn) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return c.client.Request(ctx, request)
}
