package metrics

import (
	"math"
	"time"

	"github.com/partita-log/partita/internal/node/health"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/storage/object"
)

func (s sink) remote(r *health.Remote) {
	requests := s.family("remote_requests_total",
		"Requests to the bucket, without retries: put, get, list or delete.", "kind")
	bytes := s.family("remote_bytes_total", "Bytes of objects that were written to the bucket, or read.", "kind")
	errors := s.family("remote_request_errors_total", "Requests to the bucket that failed at every attempt.", "kind")
	for kind, count := range r.Usage {
		label := object.Kind(kind).String()
		requests.counter(uint64(count.Requests), label)
		bytes.counter(uint64(count.Bytes), label)
		errors.counter(uint64(count.Errors), label)
	}
	// Prometheus keeps the label "job" for itself.
	failures := s.family("remote_failures_total",
		"Failures of work with the bucket: upload, read, fetch_tables, reconcile, tidy or root.", "job_name")
	for job, failure := range r.Failures {
		failures.counter(uint64(failure.Count), tier.Job(job).String())
	}
	behind := math.Inf(1)
	if !r.RestoresTo.IsZero() {
		behind = max(time.Since(r.RestoresTo), 0).Seconds()
	}
	s.family("remote_behind_seconds",
		"The age of the time up to which a restore has every record. It is +Inf until the first backup.").gauge(behind)
	s.family("remote_upload_interval_seconds", "The longest that this node waits before it uploads.").gauge(
		r.UploadInterval.Seconds())
	s.flag("remote_disowned", r.Disowned, "1 once a restored cluster has taken the bucket, which ends all uploads.")
	s.flag("remote_doubted", r.Doubted, "1 while this node has yet to compare partitions with the bucket.")
	if r.Stored != nil {
		s.gauge("remote_packs", int(r.Stored.Packs),
			"Objects of records in the bucket, as of the last tidying. Only the controller has it.")
		s.family("remote_pack_bytes", "The size of those objects.").gauge(float64(r.Stored.Bytes))
		s.family("remote_live_bytes", "Bytes in them that are not deleted.").gauge(float64(r.Stored.LiveBytes))
	}
}
