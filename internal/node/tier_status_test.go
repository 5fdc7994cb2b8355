package node_test

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

func (s *simulated) sample(name string) float64 {
	s.t.Helper()
	line := regexp.MustCompile(`(?m)^partita_` + regexp.QuoteMeta(name) + ` (.*)$`)
	found := line.FindStringSubmatch(s.get("/metrics"))
	if found == nil {
		s.t.Fatalf("there is no sample of %s", name)
	}
	return testutil.Get(strconv.ParseFloat(found[1], 64))
}

func (s *simulated) bucketStatus() ext.BucketReply {
	return s.ask(ext.Request(ext.BucketQuery{})).(*ext.Message[ext.BucketReply]).Body
}

func TestNodeTellsOfAnOutageOfTheBucket(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, tieredTopic...)
		s, producer := c.live(), c.producer()
		c.put(producer, 0, numbered("a", 0, 10))
		time.Sleep(settled)
		testutil.Equal(t, s.sample("remote_behind_seconds") <= 3, true)
		testutil.Equal(t, s.sample(`remote_bytes_total{kind="put"}`) > 0, true)
		s.wantMetrics(`remote_failures_total{job_name="upload"} 0`, "remote_disowned 0", "remote_doubted 0")

		c.setFaults(objecttest.Faults{Outage: true})
		c.put(producer, 0, numbered("a", 10, 20))
		time.Sleep(time.Minute)
		testutil.Equal(t, s.sample("remote_behind_seconds") >= 60, true)
		testutil.Equal(t, s.sample(`remote_request_errors_total{kind="put"}`) > 0, true)
		testutil.Equal(t, s.sample(`remote_failures_total{job_name="upload"}`) > 0, true)
		status := s.bucketStatus()
		testutil.Equal(t, status.BehindMs >= 60_000, true)
		testutil.Equal(t, status.Failures[0].Job, "upload")
		testutil.Equal(t, s.get("/readyz"), "200 ok")

		c.setFaults(objecttest.Faults{})
		time.Sleep(settled)
		status = s.bucketStatus()
		testutil.Equal(t, status.BehindMs <= 3000, true)
		testutil.Equal(t, len(status.Failures), 0)
	})
}
