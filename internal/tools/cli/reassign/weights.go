package reassign

import (
	"context"
	"time"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
)

// Weigh sets each partition's Bytes, and its Traffic where its offsets are known. It sets nothing unless every
// node tells its sizes, since a partition of unknown size would pass for an empty one.
func (c *Cluster) Weigh(ctx context.Context, conn *client.Conn) error {
	r, err := conn.Read(ctx)
	if err != nil {
		return conn.Explain("read the partitions' sizes", err)
	}
	r.ReadSizes(ctx)
	if gap, lacking := r.Gaps[admin.LogDirs]; lacking {
		return conn.Explain("read the partitions' sizes", gap.Err)
	}
	r.ReadOffsets(ctx, r.Topics...)
	r.ReadLocalStarts(ctx)
	r.ReadHistory(ctx, time.Hour)
	for i := range c.Partitions {
		weighed := &c.Partitions[i]
		if p := r.Partition(weighed.Topic, weighed.Number); p != nil {
			weighed.Bytes, weighed.Traffic = p.Bytes, p.BytesIn(time.Hour)
		}
	}
	c.Weighed = true
	return nil
}
