package pages

import (
	"fmt"
	"time"

	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/tools/admin"
)

type bucketView struct {
	URL, RestoresTo, Behind string
	Verdict                 verdict
	Failures                []bucketFailureRow
}

type bucketFailureRow struct {
	admin.BucketFailure
	Age time.Duration
}

// readBucket returns nil if the cluster has none, or if the page has noted that it cannot tell.
func (v *visit) readBucket() *bucketView {
	if !v.sight.Describes(acl.Cluster) {
		return nil
	}
	b, err := v.source.Bucket(v.Context())
	if err != nil && len(v.roll.Silent) == 0 {
		v.lacks("Missing the bucket's state", err.Error())
	}
	if b == nil {
		return nil
	}
	view := &bucketView{URL: b.URL, Verdict: judgeBucket(b)}
	if b.RestoresTo != nil {
		view.RestoresTo, view.Behind = b.RestoresTo.Format(time.DateTime+" MST"), b.Behind().Round(time.Second).String()
	}
	for _, f := range b.Failures {
		view.Failures = append(view.Failures, bucketFailureRow{f, f.Ago().Round(time.Second)})
	}
	return view
}

func judgeBucket(b *admin.Bucket) verdict {
	switch {
	case b.Disowned:
		return verdict{bad, "The bucket is ahead of this cluster"}
	case b.Late && b.RestoresTo == nil:
		return verdict{bad, "The first backup is overdue"}
	case b.Late:
		return verdict{bad, fmt.Sprintf("The bucket is %v behind", b.Behind().Round(time.Second))}
	case len(b.Failing()) > 0:
		return verdict{warn, "Work with the bucket fails"}
	case len(b.Doubted) > 0:
		return verdict{warn, fmt.Sprintf("Broker %d is comparing its partitions with the bucket", b.Doubted[0])}
	case len(b.Unseen) > 0:
		return verdict{warn, fmt.Sprintf("Broker %d tells nothing of the bucket", b.Unseen[0])}
	case b.RestoresTo == nil:
		return verdict{plain, "No backup yet"}
	}
	return verdict{good, "On time"}
}
