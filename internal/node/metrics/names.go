package metrics

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/node/health"
	"github.com/partita-log/partita/internal/server/quota"
)

// Dashboards and alerts depend on these names and labels.
// docs/reference/metrics.md has a table of them, which a test writes.

func (s sink) node(r *health.Reading) {
	s.family("build_info", "1, with the release as a label.", "version").gauge(1, config.Version)
	s.flag("serving", r != nil, "1 while the node serves clients. Until then it has no other figures.")
	if r == nil {
		return
	}
	s.traffic(r.Traffic)
	s.gauge("connections", r.Connections, "Clients' connections that are open.")
	s.gauge("connections_limit", r.ConnectionLimit,
		"How many connections may be open, as settings, descriptors and memory allow.")
	s.cluster(r)
	s.partitions(&r.Census)
	s.resizes(&r.Census)
	s.losses(r.Losses)
	s.disk(r)
	s.shares(&r.Shares)
	if r.Remote != nil {
		s.remote(r.Remote)
	}
	s.gauge("groups", r.Groups, "Groups that this node coordinates.")
	s.flag("group_lag_complete", r.Survey != nil && r.Complete,
		"0 if lag is missing or too low, because a leader or the disk did not answer, or groups are loading.")
	if r.Survey != nil {
		s.survey(r.Survey)
	}
	s.counter("growth_hold_breaches_total", r.HoldBreaches,
		"Times that one of this node's groups was given newer records before it had committed the older ones.")
	s.gauge("cluster_cap_breaches", r.CapBreaches,
		"Times that records of a resized topic were let out without proof of their order, other than to one group. "+
			"It is not about quotas, and falls when such a topic is deleted.")
	s.gauge("cluster_unsealed_fences", r.UnsealedBarriers,
		"Growth fences that are not sealed yet. They have nothing to do with fenced nodes.")
}

func (s sink) traffic(t *meter.Traffic) {
	requests := s.family("request_duration_seconds",
		"From reading a request until its reply is written. Fetch, JoinGroup and SyncGroup wait by design.", "api")
	for key := range t.Requests {
		if spans := t.Requests[key].Read(); spans.Count > 0 {
			requests.histogram(spans, kmsg.NameForKey(int16(key)))
		}
	}
	refusals := s.family("refused_produces_total", "Produce requests of which a batch was refused, by the first error.",
		"error")
	for i := range t.RefusedProduces {
		if count := t.RefusedProduces[i].Load(); count > 0 {
			refusals.counter(count, kerr.TypedErrorForCode(int16(i-1)).Message)
		}
	}
	s.counter("received_bytes_total", t.ReceivedBytes.Load(), "Bytes of clients' requests. Replication does not count.")
	s.counter("sent_bytes_total", t.SentBytes.Load(), "Bytes of replies to clients.")
	s.counter("refused_connections_total",
		t.RefusedClients.Load(), "Connections that were closed because of a limit on their number or rate.")
	throttles := s.family("throttles_total", "Requests and connections that a quota has delayed or refused.", "quota")
	delays := s.family("throttled_milliseconds_total", "The sum of the delays that a quota has imposed.", "quota")
	for kind, key := range quota.Keys {
		throttles.counter(t.Throttles[kind].Load(), key)
		delays.counter(t.ThrottledMillis[kind].Load(), key)
	}
}

func (s sink) cluster(r *health.Reading) {
	s.gauge("cluster_nodes", r.Nodes, "Nodes in the cluster.")
	s.gauge("cluster_nodes_down", r.NodesDown, "Nodes whose session has ended.")
	s.gauge("cluster_voters", r.Voters, "Nodes that vote.")
	s.flag("controller_active", r.IsController, "1 on the node that is the controller.")
	s.flag("quorum_has_leader", r.HasController, "1 if this node knows of a controller.")
	s.flag("quorum_has_lease", r.Leased, "0 once this node has lost touch with the quorum, and turns clients away.")
	s.family("quorum_term", "Rises with each election of a controller.").gauge(float64(r.Term))
}

func (s sink) partitions(c *health.Census) {
	s.gauge("cluster_topics", c.Topics, "Topics in the cluster.")
	s.gauge("cluster_partitions", c.Partitions, "Partitions in the cluster.")
	s.gauge("cluster_offline_partitions", c.Offline, "Partitions without a leader.")
	s.gauge("cluster_reassigning_partitions", c.Reassigning, "Partitions whose replicas are being moved.")
	s.gauge("led_partitions", c.Leading, "Partitions that this node leads.")
	s.gauge("under_replicated_partitions", c.UnderReplicated,
		"Partitions that this node leads with a replica out of the ISR, other than one that is being added.")
	s.gauge("under_min_isr_partitions",
		c.BelowMinimumISR, "Partitions that this node leads with an ISR too small for acks=all.")
	s.gauge("replicas", c.Replicas, "Replicas on this node.")
	s.gauge("out_of_sync_replicas", c.Behind, "Replicas that keep this node from being ready.")
}

func (s sink) resizes(c *health.Census) {
	s.gauge("cluster_resizing_topics", c.Resizing, "Topics with a resize under way.")
	s.family("cluster_oldest_resize_timestamp_seconds", "When the oldest resize under way began, or 0.").gauge(
		float64(max(c.OldestResize.Unix(), 0)))
	s.gauge("cluster_retired_partitions", c.Retired, "Partitions that clients see, but that take no new records.")
	s.gauge("cluster_old_clients", c.OldClients,
		"Clients that still see a topic's count from before it shrank, once for each topic.")
}

func (s sink) losses(losses []metadata.Loss) {
	events := s.family("cluster_data_loss_events_total",
		"Events in the cluster's life that may have lost acknowledged records.", "cause")
	last := s.family("cluster_last_data_loss_timestamp_seconds", "When the last of them was, or 0.", "cause")
	for cause, loss := range losses {
		label := metadata.LossCause(cause).String()
		events.counter(uint64(loss.Events), label)
		last.gauge(float64(max(loss.Last.Unix(), 0)), label)
	}
}

func (s sink) disk(r *health.Reading) {
	s.family("sync_duration_seconds", "How long each round of appends took to write and fsync.").histogram(r.Syncs)
	s.flag("disk_full", r.DiskFull, "1 while writes are refused for lack of space.")
	s.flag("disk_failing", r.DiskFailing, "1 for 30 s after a write has failed for another reason than lack of space.")
	s.counter("disk_write_errors_total",
		r.FailedWrites, "Writes that have failed for another reason than lack of space.")
	s.family("disk_stall_seconds", "How long the oldest unfinished write has at least been running.").gauge(
		r.Stalled.Seconds())
	s.gauge("data_files", r.Data.Files, "Finished data files, as of the last checkpoint.")
	s.family("data_bytes", "The size of those files.").gauge(float64(r.Data.Bytes))
	s.family("data_dead_bytes", "Bytes of deleted batches in them.").gauge(float64(r.Data.DeadBytes))
	var waited time.Duration
	if !r.Data.DeadSince.IsZero() {
		waited = max(time.Since(r.Data.DeadSince), 0)
	}
	s.family("data_dead_age_seconds", "How long the oldest deleted record has awaited its erasure, or 0.").gauge(
		waited.Seconds())
	if r.DiskBytes > 0 {
		s.family("disk_size_bytes", "The size of the data directory's volume.").gauge(float64(r.DiskBytes))
		s.family("disk_free_bytes", "Free space on the data directory's volume.").gauge(float64(r.DiskFreeBytes))
	}
}

func (s sink) survey(survey *health.Survey) {
	s.gauge("damaged_replicas", survey.Damaged, "Replicas on this node with damaged batches that are not healed yet.")
	s.family("lost_offsets", "Offsets in those batches of which no replica that answers has a good copy.").gauge(
		float64(survey.LostOffsets))
	s.gauge("awake_replicas", survey.Awake,
		"Replicas on this node whose state is in memory. At max.awake.partitions, each that wakes displaces another.")
	lag := s.family("group_lag_records",
		"Records of a topic that a group has yet to read and still can. It is absent while any part is unknown.",
		"group", "topic")
	unknown := s.family("group_lag_unknown_partitions",
		"Partitions in which a group's lag is unknown, because no leader answered.", "group", "topic")
	held := s.family("group_held_partitions",
		"Partitions in which a group is waiting for older records, while there are any.", "group", "topic")
	for _, p := range survey.Lags {
		if records, known := p.Records(); known {
			lag.gauge(float64(records), p.Group, p.Topic)
		}
		unknown.gauge(float64(p.Unknown), p.Group, p.Topic)
		if p.Held > 0 {
			held.gauge(float64(p.Held), p.Group, p.Topic)
		}
	}
	highest := s.family("group_lag_max_records",
		"The highest lag of any of this node's groups in any topic, shown or not. While incomplete, a lower bound.")
	highest.gauge(float64(survey.MaxLag))
	s.gauge("streams_groups_not_ready", survey.NotReady,
		"Streams groups of this node that have members and run no task, because topics are missing or do not fit. "+
			"Those that are loading are left out.")
	s.gauge("group_series_omitted", survey.Omitted, "Pairs of a group and a topic that are not shown.")
	s.gauge("growth_held_partitions", survey.Held,
		"Partitions in which this node's groups are waiting for older records, shown or not.")
}
