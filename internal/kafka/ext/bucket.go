package ext

import "github.com/twmb/franz-go/pkg/kmsg"

// DescribeBucket is the key of a BucketQuery.
const DescribeBucket kmsg.Key = 32009

// BucketQuery asks a node how its work with the bucket is going.
type BucketQuery struct{}

func (BucketQuery) Key() kmsg.Key       { return DescribeBucket }
func (BucketQuery) Reply() *BucketReply { return new(BucketReply) }

// BucketReply answers a BucketQuery. Its spans are by the node's clock, so that the asker's does not matter.
type BucketReply struct {
	Outcome
	URL              string `json:"url,omitempty"` // empty if the node has no bucket
	UploadIntervalMs int64  `json:"upload_interval_ms"`
	// RestoresToMs is the time that a restore would name, and BehindMs how long ago that was. Until the first backup is
	// complete RestoresToMs is 0, and BehindMs is how long the node has been serving.
	RestoresToMs int64 `json:"restores_to_ms"`
	BehindMs     int64 `json:"behind_ms"`
	// Disowned means that a restored cluster has taken the bucket.
	Disowned bool `json:"disowned"`
	// Doubted means that the node has yet to compare partitions with the bucket.
	Doubted  bool            `json:"doubted"`
	Failures []BucketFailure `json:"failures"`
}

// BucketFailure is the last failure of a job that has not succeeded since. Reading never counts as a success.
type BucketFailure struct {
	Job   string `json:"job"`
	Count int64  `json:"count"` // of the job's failures since the node started
	AgoMs int64  `json:"ago_ms"`
	Error string `json:"error"`
}
