package admin

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// perRequest bounds the topics or groups that one request names.
const perRequest = 2000

// settings are those of one topic or broker, by name.
type settings map[string]kmsg.DescribeConfigsResponseResourceConfig

func (s settings) text(name string) string { return text(s[name].Value) }
func (s settings) flag(name string) bool   { return strings.EqualFold(s.text(name), "true") }

// number is 0 for a setting that is absent, or negative to say "none".
func (s settings) number(name string) int64 { return max(s.signed(name), 0) }

// signed is 0 for a setting that is absent.
func (s settings) signed(name string) int64 {
	n, _ := strconv.ParseInt(s.text(name), 10, 64)
	return n
}

// duration caps milliseconds at what a Duration holds.
func (s settings) duration(name string) time.Duration {
	return time.Duration(min(s.number(name), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

func (c *collector) describe(
	ctx context.Context,
	source Source,
	kind kmsg.ConfigResourceType,
	resources, wanted []string,
	read func(name string, s settings),
) {
	c.inquire(kmsg.DescribeConfigs, func(q *inquiry) {
		for names := range slices.Chunk(resources, perRequest) {
			request := kmsg.NewPtrDescribeConfigsRequest()
			for _, name := range names {
				request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
					ResourceType: kind, ResourceName: name, ConfigNames: wanted,
				})
			}
			ask(ctx, q, request, func(_ int32, reply *kmsg.DescribeConfigsResponse) {
				for _, resource := range reply.Resources {
					if q.ok(resource.ErrorCode, strings.ToLower(kind.String())+" "+resource.ResourceName) {
						all := settings{}
						for _, setting := range resource.Configs {
							all[setting.Name] = setting
						}
						read(resource.ResourceName, all)
					}
				}
			})
		}
	}, source)
}

func (c *collector) topicSettings(ctx context.Context) {
	const (
		minISR         = "min.insync.replicas"
		unclean        = "unclean.leader.election.enable"
		policy         = "cleanup.policy"
		compactionLag  = "min.compaction.lag.ms"
		retention      = "retention.ms"
		retentionBytes = "retention.bytes"
		segmentBytes   = "segment.bytes"
		segmentAge     = "segment.ms"
		tiered         = "remote.storage.enable"
		localMs        = "local.retention.ms"
		localBytes     = "local.retention.bytes"
		leaders        = "leader.replication.throttled.replicas"
		followers      = "follower.replication.throttled.replicas"
		growthOrder    = "growth.order"
	)
	var names []string
	for _, t := range c.topics {
		names = append(names, t.Name)
	}
	wanted := []string{
		minISR, unclean, policy, retention, retentionBytes, segmentBytes, segmentAge, tiered, leaders, followers,
		growthOrder, localMs, localBytes, compactionLag,
	}
	c.describe(ctx, TopicSettings, kmsg.ConfigResourceTypeTopic, names, wanted, func(name string, s settings) {
		t := c.snapshot.Topic(name)
		if t == nil {
			return
		}
		t.Settings = &Settings{
			MinISR: int(s.number(minISR)), Unclean: s.flag(unclean),
			UncleanOnTopic: s[unclean].Source == kmsg.ConfigSourceDynamicTopicConfig,
			Compacted:      strings.Contains(s.text(policy), "compact"), SegmentBytes: s.number(segmentBytes),
			SegmentAge: s.duration(segmentAge), CompactionLag: s.duration(compactionLag),
			Tiered: s.flag(tiered), Throttled: s.text(leaders)+s.text(followers) != "",
			OrderOff:      s.text(growthOrder) == "off",
			CleanupPolicy: s.text(policy), RetentionMs: s.signed(retention), RetentionBytes: s.signed(retentionBytes),
		}
		if t.Settings.Tiered {
			t.Settings.LocalRetentionMs, t.Settings.LocalRetentionBytes = s.signed(localMs), s.signed(localBytes)
		}
		if strings.Contains(s.text(policy), "delete") {
			t.Settings.Retention = s.duration(retention)
		}
	})
}

func (c *collector) brokerSettings(ctx context.Context) {
	const (
		version, maxPartitions, maxTimeout = "partita.version", "max.partitions", "transaction.max.timeout.ms"
		leaderRate, followerRate           = "leader.replication.throttled.rate", "follower.replication.throttled.rate"
		tiering                            = "remote.log.storage.system.enable"
	)
	var ids []string
	for _, b := range c.snapshot.Brokers {
		ids = append(ids, fmt.Sprint(b.ID))
	}
	wanted := []string{version, maxPartitions, maxTimeout, leaderRate, followerRate, tiering}
	c.describe(ctx, BrokerSettings, kmsg.ConfigResourceTypeBroker, ids, wanted, func(id string, s settings) {
		i := slices.Index(ids, id)
		if i < 0 {
			return
		}
		throttles := func(name string) bool {
			// Older brokers hide the rate itself.
			return s[name].Source == kmsg.ConfigSourceDynamicBrokerConfig &&
				(s[name].Value == nil || s.number(name) < math.MaxInt64)
		}
		c.tiering = c.tiering || s.flag(tiering)
		b := c.snapshot.Brokers[i]
		b.Throttled, b.MaxTransactionTimeout = throttles(leaderRate) || throttles(followerRate), s.duration(maxTimeout)
		if s.text(version) != "" {
			c.snapshot.Software, c.snapshot.Version = Partita, max(c.snapshot.Version, s.text(version))
			b.MaxPartitions = int(s.number(maxPartitions))
		}
	})
}

func (c *collector) logDirs(ctx context.Context) {
	c.unlisted = map[string]bool{}
	c.inquire(kmsg.DescribeLogDirs, func(q *inquiry) {
		ask(ctx, q, kmsg.NewPtrDescribeLogDirsRequest(), func(id int32, reply *kmsg.DescribeLogDirsResponse) {
			code := reply.ErrorCode
			if code == 0 && len(reply.Dirs) == 0 {
				code = kerr.ClusterAuthorizationFailed.Code // which is how versions without an error code refuse
			}
			i := slices.IndexFunc(c.snapshot.Brokers, func(b *Broker) bool { return b.ID == id })
			if !q.ok(code, "") || i < 0 {
				return
			}
			b := c.snapshot.Brokers[i]
			for _, dir := range reply.Dirs {
				b.Dirs = append(b.Dirs, LogDir{
					Path: dir.Dir, Offline: dir.ErrorCode == kerr.KafkaStorageError.Code, TotalBytes: dir.TotalBytes,
					UsableBytes: dir.UsableBytes,
				})
				for _, t := range dir.Topics {
					if c.snapshot.Topic(t.Topic) == nil {
						c.unlisted[t.Topic] = true
					}
					for _, replica := range t.Partitions {
						if p := c.snapshot.Partition(t.Topic, replica.Partition); p != nil {
							p.Bytes = max(p.Bytes, replica.Size)
						}
					}
				}
			}
			slices.SortFunc(b.Dirs, func(x, y LogDir) int { return strings.Compare(x.Path, y.Path) })
		})
	}, LogDirs)
}
