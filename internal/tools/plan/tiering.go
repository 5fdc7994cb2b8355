package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// month is the period by which buckets are billed.
const month = 30 * units.Day

// bucketInput is the cluster's part of tiering.
type bucketInput struct {
	exists           bool
	outage, interval units.Seconds
	packSize         units.Bytes
}

// tieringInput is a topic's part. A local limit of zero is the topic's retention.
type tieringInput struct {
	tiered, copyDisabled bool
	localRetention       units.Seconds
	localSize            units.Bytes
}

// offloads reports whether the topic's older records are only in the bucket.
func (t *topicInput) offloads() bool { return t.tiered && !t.copyDisabled && !t.compacts() }

func (t *topicInput) readTiering(r reader) {
	// -2 is Kafka's word for the topic's retention.
	limits := func(field string) bool {
		text := strings.TrimSpace(r.Section[field].Text)
		return r.has(field) && text != "-2" && !isUnlimited(text)
	}
	if limits("local_retention") {
		t.localRetention = get(r, "local_retention", retention)
	}
	if limits("local_retention_size") {
		t.localSize = t.readRetentionSize(r, "local_retention_size")
	}
	t.copyDisabled = get(r, "copy_disabled", yesOrNo)
	if r.has("tiered") || t.localRetention > 0 || t.localSize > 0 {
		t.tiered = getOr(r, "tiered", yesOrNo, "yes", true)
	}
}

// readBucket comes after the topics, since one that is tiered implies a bucket.
func (p *planner) readBucket(section Section, topics []*topicInput) bucketInput {
	r := reader{planner: p, Section: section}
	tiered := slices.IndexFunc(topics, (*topicInput).offloads)
	before := p.refusals
	b := bucketInput{exists: get(r, "bucket", yesOrNo)}
	if tiered >= 0 && !b.exists && r.has("bucket") && p.refusals == before {
		r.refuse("bucket", "cannot be: topic %s is tiered; remove one of the two", topics[tiered].name)
	}
	b.exists = b.exists || tiered >= 0
	packs := b.exists && targets[p.cluster.target].uploadRound > 0
	b.outage = getOr(r, "bucket_outage", units.Notation.Duration, "6h", tiered >= 0)
	b.interval = getOr(r, "upload_interval", units.Notation.Duration, "5min", packs)
	b.packSize = getOr(r, "pack_size", units.Notation.Size, "64MiB", packs)
	if b.packSize > 0 && (b.packSize < 64*units.KiB || b.packSize > 1024*units.MiB) {
		r.refuse("pack_size", "must be from 64KiB to 1GiB")
	}
	if b.interval > 0 && b.interval < 0.001 {
		r.refuse("upload_interval", "must be at least 1ms")
	}
	return b
}

// localBytes is the most of one copy of the topic that lies on the brokers' disks.
func (p *planner) localBytes(t *sizing) units.Bytes {
	if t.tiered && !t.offloads() {
		t.out.warn("stays-whole", "It is compacted or not copied, so all of it stays on the brokers' disks.")
	}
	if !t.offloads() || t.retained == 0 {
		return t.retained
	}
	kept := t.retained
	if byTime := t.stored(t.mean) * units.Bytes(t.localRetention); byTime > 0 {
		kept = min(kept, byTime)
	}
	kept = min(kept, cmp.Or(t.localSize, kept))
	if kept == t.retained {
		t.out.warn("no-local-limit", "It is tiered, but its local retention keeps all of it on the brokers' disks. "+
			"Give a shorter %s, such as 1d.", p.spell("local_retention"))
		return kept
	}
	// Nothing leaves the disks while the bucket is away, and that may be at the peak.
	wait := p.bucket.outage
	if targets[p.cluster.target].uploadRound > 0 {
		wait += p.bucket.interval
	}
	local := min(t.retained, kept+t.stored(t.peak)*units.Bytes(wait))
	t.out.explain("Local data: %v of local retention + a peak of %v as stored × %v without uploads = %v",
		kept, units.Rate{PerSecond: float64(t.stored(t.peak))}, wait, local)
	return local
}

// copies reports whether a topic goes to the bucket. Partita copies them all, as the backup.
func (p *planner) copies(t *sizing) bool {
	return t.offloads() || p.bucket.exists && !t.copyDisabled && targets[p.cluster.target].uploadRound > 0
}

// sizeBucket returns nil for a cluster without one.
func (p *planner) sizeBucket(c *Cluster, topics []*sizing) *Bucket {
	if !p.bucket.exists {
		return nil
	}
	var held, mean units.Bytes
	for _, t := range topics {
		if p.copies(t) {
			held, mean = held+t.retained, mean+t.stored(t.mean)
		}
	}
	b := &Bucket{Bytes: known(units.Bytes(math.Round(float64(held))))}
	round := targets[p.cluster.target].uploadRound
	if round == 0 || mean == 0 {
		return b
	}
	nodes := float64(c.Brokers)
	each := mean / units.Bytes(nodes)
	round = min(round, each*units.Bytes(p.bucket.interval))
	period, packs := units.Seconds(round/each), ceil(round/p.bucket.packSize)
	rounds := nodes * float64(month/period)
	puts := rounds * float64(packs+1)
	b.PutsPerMonth, b.GetsPerMonth = new(ceil(puts)), new(ceil(puts+rounds*(nodes-1))) // each object is read back
	c.explain("Uploads: each broker sends %v every %v, as %s and a table, which each other broker reads",
		round, period, words.Count(packs, "pack"))
	return b
}

// tieringSettings are the flags for a new topic. Brokers refuse a local limit above the whole one.
func (t *sizing) tieringSettings() string {
	switch {
	case t.copyDisabled:
		return " --config remote.log.copy.disable=true"
	case !t.offloads():
		return ""
	}
	flags := " --config remote.storage.enable=true"
	if t.localRetention > 0 && t.localRetention < t.retention {
		flags += fmt.Sprint(" --config local.retention.ms=", ceil(t.localRetention*1000))
	}
	if t.localSize > 0 && (t.retentionSize == 0 || t.localSize < t.retentionSize) {
		flags += fmt.Sprint(" --config local.retention.bytes=", ceil(t.localSize/units.Bytes(t.out.Partitions)))
	}
	return flags
}

// String describes the bucket to a reader.
func (b *Bucket) String() string {
	switch {
	case b.Bytes == nil:
		return "not sized, as no topic of known size is copied to it"
	case b.PutsPerMonth == nil:
		return b.Bytes.String()
	}
	return fmt.Sprintf("%v; uploads take %s and %s a month", *b.Bytes,
		words.Count(*b.PutsPerMonth, "PUT"), words.Count(*b.GetsPerMonth, "GET"))
}
