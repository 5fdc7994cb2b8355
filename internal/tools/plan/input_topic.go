package plan

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const (
	// MaxPartitions is the most that a plan gives one topic. An input that needs more has a wrong unit.
	MaxPartitions = 1_000_000
	// MaxTopics bounds a plan, maxGroups each of its topics, and maxJoined each join set.
	MaxTopics = 100_000
	maxGroups = 1000
	maxJoined = 100

	forever = units.Seconds(math.MaxFloat64)
)

// topicInput is a topic's section, read and checked. Zero stands for what was not given and has no default.
type topicInput struct {
	name, where string
	given       Section

	today, peak, mean units.Rate // today is the peak before growth
	growth            float64    // over the horizon
	horizon           units.Seconds
	recordSize        units.Bytes
	producerRate      units.Rate
	utilization       float64

	compression                                  float64
	retention                                    units.Seconds
	retentionSize, segmentSize, maxPartitionSize units.Bytes
	cleanup                                      string
	replicas, current, pinned                    int
	tieringInput

	keys              Keys
	distinctKeys      int
	hottestKey        float64
	partitioner, join string

	groups []groupInput
}

func (t *topicInput) compacts() bool { return strings.Contains(t.cleanup, "compact") }
func (t *topicInput) deletes() bool  { return strings.Contains(t.cleanup, "delete") }

// like converts a rate to the unit of the topic's throughput.
func (t *topicInput) like(rate units.Rate) units.Rate { return rate.As(t.peak.Records, t.recordSize) }

// stored is what a rate comes to on the wire and on disk. It is zero if the bytes are not known.
func (t *topicInput) stored(rate units.Rate) units.Bytes {
	return units.Bytes(rate.As(false, t.recordSize).PerSecond / t.compression)
}

func (p *planner) readTopics(sheet Sheet) []*topicInput {
	if len(sheet.Topics) == 0 || len(sheet.Topics) > MaxTopics {
		p.faults.Add("", "a plan needs from 1 to %s topics, and this has %d",
			words.Number(MaxTopics), len(sheet.Topics))
		return nil
	}
	var topics []*topicInput
	seen := map[string]string{}
	for _, section := range sheet.Topics {
		t := p.readTopic(section, sheet.Defaults)
		if first, repeated := seen[t.name]; repeated && t.name != "" {
			p.faults.Add(t.where, "topic %s is also at %s; describe each topic once", t.name, first)
		}
		seen[t.name] = t.where
		topics = append(topics, t)
	}
	return topics
}

func (p *planner) readTopic(section TopicSection, defaults Section) *topicInput {
	r := reader{planner: p, Section: section.Over(defaults), where: section.Where}
	before := p.refusals
	t := &topicInput{name: get(r, "topic", topicName), where: section.Where, given: r.Section}
	if !r.has("topic") {
		r.refuse("topic", "is missing; give each topic a name")
	}
	r.topic = t.name
	t.readTraffic(r)
	t.readStorage(r)
	t.readTiering(r)
	t.readKeys(r)
	t.readGroups(r, section.Groups)
	if p.refusals == before { // otherwise a value that was refused would count as missing
		t.check(r)
	}
	return t
}

func (t *topicInput) readTraffic(r reader) {
	t.today, t.mean = get(r, "throughput", units.Notation.Rate), get(r, "mean_throughput", units.Notation.Rate)
	t.recordSize = get(r, "record_size", units.Notation.Size)
	switch peak, mean := r.has("throughput"), r.has("mean_throughput"); {
	case peak && !mean:
		t.mean = t.today
		if !t.today.Records || t.recordSize > 0 {
			r.assume(t.name, "mean_throughput", "the peak")
		}
	case mean && !peak:
		t.today = t.mean
		r.assume(t.name, "throughput", "the mean")
	}
	flows := t.today.PerSecond > 0
	yearly := getOr(r, "growth", units.Notation.Growth, "0%/year", flows)
	t.horizon = getOr(r, "horizon", units.Notation.Span, "1y", yearly > 1)
	t.growth = math.Pow(yearly, float64(t.horizon/units.Year))
	t.peak, t.mean = t.today.Times(t.growth), t.mean.Times(t.growth)
	t.utilization = getOr(r, "utilization", units.Notation.Share, "80%", flows)

	hasBytes := t.today.As(false, t.recordSize).PerSecond > 0
	if hasBytes || r.has("producer_rate") {
		t.producerRate = getOr(r, "producer_rate", units.Notation.Rate, "10MB/s", true)
	}
	t.compression = getOr(r, "compression_ratio", units.Notation.Ratio, "1", hasBytes)
}

func (t *topicInput) readStorage(r reader) {
	hasBytes := t.today.As(false, t.recordSize).PerSecond > 0
	t.cleanup = getOr(r, "cleanup", oneOf(map[string]string{"deletecompact": "compact,delete"}, "delete", "compact",
		"compact,delete"), "delete", hasBytes)
	t.retention = getOr(r, "retention", retention, "7d", hasBytes && t.deletes())
	t.current = get(r, "current_partitions", count(1, MaxPartitions))
	t.pinned = get(r, "pinned_partitions", count(1, MaxPartitions))
	t.retentionSize = t.readRetentionSize(r, "retention_size")
	if t.retention == forever && t.retentionSize == 0 && !t.compacts() && hasBytes && !r.has("horizon") {
		r.assume(t.name, "horizon", "1y")
	}
	t.segmentSize = getOr(r, "segment_size", units.Notation.Size, "1GiB", hasBytes)
	t.maxPartitionSize = get(r, "max_partition_size", units.Notation.Size)
	t.replicas = getOr(r, "replicas", count(1, 100), strconv.Itoa(min(3, cmp.Or(r.cluster.brokers, 3))), true)
}

// readRetentionSize returns the size for the whole topic, or zero for no limit.
func (t *topicInput) readRetentionSize(r reader, field string) units.Bytes {
	value := r.Section[field]
	if isUnlimited(value.Text) {
		return 0
	}
	size := get(r, field, units.Notation.Size)
	if !value.PerPartition || size == 0 {
		return size
	}
	partitions := cmp.Or(t.current, t.pinned)
	if partitions == 0 && !r.has("current_partitions") && !r.has("pinned_partitions") {
		r.refuse(field, "is for each partition, and topic %s has no count yet; add %s or %s, "+
			"or give the whole topic's size as %s", t.name, r.spell("current_partitions"),
			r.spell("pinned_partitions"), field)
	}
	return size * units.Bytes(partitions)
}

func (t *topicInput) readKeys(r reader) {
	t.distinctKeys = get(r, "distinct_keys", count(1, 1e12))
	t.hottestKey = get(r, "hottest_key", units.Notation.Share)
	t.join = get(r, "join", label)
	t.partitioner = get(r, "partitioner", parsePartitioner)
	// A topic that exists may have keys, and a multiple of its count does no harm if it has none.
	likely := NoKeys
	if t.compacts() || slices.ContainsFunc([]string{
		"distinct_keys", "hottest_key", "join", "partitioner", "current_partitions",
	}, r.has) {
		likely = Ordered
	}
	t.keys = getOr(r, "keys", oneOf(map[string]Keys{"no": NoKeys}, NoKeys, Unordered, Ordered), string(likely), true)
}

// check refuses values that are each sound but do not go together.
func (t *topicInput) check(r reader) {
	if t.today.PerSecond == 0 && t.current == 0 && t.pinned == 0 {
		r.refuse("throughput", "is missing for topic %s; give its peak, such as 100MB/s or 5000records/s", t.name)
	}
	t.checkConverts(r, "mean_throughput", t.mean)
	t.checkConverts(r, "producer_rate", t.producerRate)
	if mean := t.like(t.mean); mean.PerSecond > t.peak.PerSecond*(1+1e-9) {
		r.refuse("throughput", "is the peak, and cannot be below the mean of %v; correct it or %s",
			mean.Times(1/t.growth), r.spell("mean_throughput"))
	}
	if t.growth > 1e6 {
		r.refuse("growth", "is absurd over %v: more than a million times today's traffic; lower it or %s",
			t.horizon, r.spell("horizon"))
	}
	if t.recordSize > units.GB {
		r.refuse("record_size", "is absurdly large: the most is 1 GB; check its unit")
	}
	if t.segmentSize < units.MiB || t.segmentSize > math.MaxInt32 {
		r.refuse("segment_size", "must be at least 1MiB and below 2GiB")
	}
	if t.utilization < 0.01 {
		r.refuse("utilization", "is absurdly small; write it like 80%% or 0.8")
	}
	if t.keys == NoKeys && t.compacts() {
		r.refuse("keys", "cannot be: topic %s is compacted, which needs keys; write ordered", t.name)
	}
	for _, field := range []string{"distinct_keys", "hottest_key", "join"} {
		if t.keys == NoKeys && r.has(field) {
			r.refuse(field, "needs keys, and topic %s has none; remove it, or change %s", t.name, r.spell("keys"))
		}
	}
}

// checkConverts refuses a rate that cannot be compared with the throughput.
func (t *topicInput) checkConverts(r reader, field string, rate units.Rate) {
	if t.today.PerSecond > 0 && rate.PerSecond > 0 && t.like(rate).PerSecond == 0 {
		r.refuse(field,
			"and the throughput of %v cannot be compared, as one counts records and one bytes; add %s, such as 1KB",
			t.today, r.spell("record_size"))
	}
}

func topicName(_ units.Notation, text string) (string, error) {
	name := strings.TrimSpace(text)
	if kafka.CheckTopicName(name) != nil {
		return "", errors.New("is not a valid name; use up to 249 ASCII letters, digits, '.', '_' and '-'")
	}
	if kafka.IsInternalTopic(name) {
		return "", errors.New("is the broker's own, and every plan counts it already; leave it out")
	}
	return name, nil
}

func parsePartitioner(n units.Notation, text string) (string, error) {
	var ids []string
	for hash := range partitioner.All.Hashes() {
		ids = append(ids, hash.String())
	}
	murmur2 := partitioner.Murmur2.String()
	clients := map[string]string{
		"java": murmur2, "franzgo": murmur2, "librdkafka": partitioner.CRC32.String(),
		"sarama": partitioner.FNV1a.String(),
	}
	return oneOf(clients, append(ids, "custom")...)(n, text)
}

// isUnlimited also takes Kafka's -1, and the largest long in any unit.
func isUnlimited(text string) bool {
	text = strings.ToLower(strings.TrimSpace(text))
	return slices.Contains([]string{"forever", "infinite", "unlimited", "-1"}, text) ||
		strings.HasPrefix(text, strconv.FormatInt(math.MaxInt64, 10))
}

func retention(n units.Notation, text string) (units.Seconds, error) {
	if isUnlimited(text) {
		return forever, nil
	}
	if _, err := n.Size(text); err == nil {
		return 0, errors.New("is a size; give a time such as 7d here, and the size as the retention size")
	}
	return n.Span(text)
}
