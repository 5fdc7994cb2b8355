package api

import (
	"context"
	"time"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

func (s *Server) describeBucket(_ context.Context, c *caller, _ ext.BucketQuery) ext.BucketReply {
	if err := s.authorize(c, acl.Describe, acl.Cluster); err != nil || s.Tier == nil {
		return ext.BucketReply{Outcome: ext.OutcomeOf(err)}
	}
	status := s.Tier.Status()
	reply := ext.BucketReply{
		URL: status.URL, UploadIntervalMs: s.Settings().Remote.UploadInterval.Milliseconds(),
		BehindMs: time.Since(s.started).Milliseconds(), Disowned: status.Disowned, Doubted: status.Doubted,
	}
	if !status.RestoresTo.IsZero() {
		reply.RestoresToMs = status.RestoresTo.UnixMilli()
		reply.BehindMs = max(time.Since(status.RestoresTo).Milliseconds(), 0)
	}
	for job, failure := range status.Failures {
		if failure.Err != nil {
			reply.Failures = append(reply.Failures, ext.BucketFailure{
				Job: tier.Job(job).String(), Count: failure.Count, AgoMs: time.Since(failure.Last).Milliseconds(),
				Error: failure.Err.Error(),
			})
		}
	}
	return reply
}
