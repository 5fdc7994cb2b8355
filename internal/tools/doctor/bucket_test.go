package doctor

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

func TestBucketRule(t *testing.T) {
	const interval, allowed = 300_000, 930_000
	type reply = ext.BucketReply
	failed := func(agoMs int64) []ext.BucketFailure { return []ext.BucketFailure{{Job: "read", AgoMs: agoMs}} }
	for name, c := range map[string]struct {
		reply  reply
		silent bool // the second node
		want   Status
	}{
		"on time":              {reply{RestoresToMs: 1, BehindMs: allowed}, false, Passed},
		"late":                 {reply{RestoresToMs: 1, BehindMs: allowed + 1}, false, Failed},
		"first backup to come": {reply{BehindMs: allowed}, false, Skipped},
		"first backup overdue": {reply{BehindMs: allowed + 1}, false, Failed},
		"disowned":             {reply{RestoresToMs: 1, Disowned: true}, false, Failed},
		"a recent failure":     {reply{RestoresToMs: 1, Failures: failed(60_000)}, false, Failed},
		"an old failure":       {reply{RestoresToMs: 1, Failures: failed(600_000)}, false, Passed},
		"a silent node":        {reply{RestoresToMs: 1}, true, Skipped},
	} {
		c.reply.URL, c.reply.UploadIntervalMs = "s3://bucket", interval
		f := newFixture()
		f.Software = admin.Partita
		send := func(_ context.Context, node int32, _ kmsg.Request) (kmsg.Response, error) {
			if c.silent && node == 2 {
				return nil, errors.New("no answer")
			}
			return ext.Reply(ext.BucketQuery{}, c.reply), nil
		}
		f.Bucket, _ = admin.ReadBucket(t.Context(), send, []int32{1, 2})
		all := f.diagnose().Coverage
		got := all[slices.IndexFunc(all, func(c Coverage) bool { return c.Rule == BucketUploads })]
		if got.Status != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
