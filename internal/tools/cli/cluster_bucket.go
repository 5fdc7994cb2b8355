package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func (s *clusterStatus) addBucket(ctx context.Context, conn *client.Conn, out *render.Output) {
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	var err error
	s.Bucket, err = conn.Bucket(ctx)
	s.BucketUnknown = s.Bucket == nil && err != nil
	s.Healthy = s.Healthy && (s.Bucket == nil || s.Bucket.Sound())
	if err != nil {
		out.Note("%v", conn.Explain("describe the bucket", err))
	}
}

func bucketSection(page *render.Page, b *admin.Bucket) {
	page.Line("")
	if b.RestoresTo == nil {
		page.Line("Bucket %s has no complete backup yet.", b.URL)
	} else {
		page.Line("Bucket %s is %v behind: it has every record up to %s.",
			b.URL, b.Behind().Round(time.Second), b.RestoresTo.Format(time.RFC3339))
	}
	switch {
	case b.Disowned:
		page.Line("It has later metadata than this cluster, as after a restore elsewhere, so nothing is uploaded. " +
			"`partita doctor` has the remedies.")
	case b.Late:
		page.Line("Uploads are late: they should take at most %v. Errors or offline partitions hold them up.",
			b.Allowed().Round(time.Second))
	}
	if len(b.Doubted) > 0 {
		page.Line("Node %s has yet to compare its partitions with it, and serves none that it leads alone.",
			render.List(b.Doubted))
	}
	if len(b.Unseen) > 0 {
		page.Line("Node %s did not answer, or has no remote.storage.url.", render.List(b.Unseen))
	}
	if len(b.Failures) > 0 {
		header := []string{"NODE", "JOB", "FAILURES", "AGO", "LAST-ERROR"}
		briefTable(page, header, b.Failures, func(f admin.BucketFailure) []string {
			ago := f.Ago().Round(time.Second)
			return []string{fmt.Sprint(f.Node), f.Job, fmt.Sprint(f.Count), ago.String(), f.Error}
		})
	}
}
