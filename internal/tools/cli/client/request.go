package client

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/admin"
)

// Request sends a request that Admin has no method for, which makes a Conn a kmsg.Requestor.
func (c *Conn) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return c.client.Request(ctx, request)
}

// Read begins to read the cluster, with the metadata of all its topics.
func (c *Conn) Read(ctx context.Context) (*admin.Reader, error) {
	return admin.Read(ctx, c.client, c.Settings.Timeout)
}

// Metadata is Read for a caller that needs nothing more.
func (c *Conn) Metadata(ctx context.Context) (*admin.Snapshot, error) {
	return admin.Metadata(ctx, c.client, c.Settings.Timeout)
}
