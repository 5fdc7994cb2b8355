package planning

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/plan/planfile"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const defaultSegmentBytes = 1 << 30

type lines []planfile.Line

func (l *lines) add(field, value, remark string) {
	*l = append(*l, planfile.Line{Field: field, Value: value, Remark: remark})
}

func (f facts) draft(now time.Time) planfile.Draft {
	drafted := planfile.Draft{Cluster: f.clusterLines(), Remarks: []string{
		"Drafted from a running cluster on " + now.UTC().Format("2006-01-02 at 15:04 UTC") +
			". Fill in the blanks, then: partita plan FILE",
		"Rates come from the timestamps of the last 24 hours, and a short or seasonal peak is higher.",
		"Record sizes are as stored, after compression. No cluster can tell how fast a consumer could be.",
	}}
	groups := f.groupLines()
	for _, topic := range f.topics {
		var l lines
		l.add("name", topic.Name, "")
		l.add("current_partitions", fmt.Sprint(len(topic.Active())), "")
		l.add("replicas", fmt.Sprint(max(1, len(topic.Partitions[0].Replicas))), "")
		f.addTraffic(&l, topic)
		if topic.Settings != nil {
			l.addSettings(topic.Settings, len(topic.Active()))
		}
		if topic.Compacted() {
			l.add("distinct_keys", "", "sizes its storage")
		}
		l.add("keys", "", "none, unordered or ordered")
		drafted.Topics = append(drafted.Topics, planfile.DraftTopic{Lines: l, Groups: groups[topic.Name]})
	}
	return drafted
}

func (f facts) clusterLines() (l lines) {
	l.add("target", string(f.target), "")
	l.add("broker_count", fmt.Sprint(len(f.Brokers)), "")
	racks := map[string]bool{}
	for _, broker := range f.Brokers {
		if broker.Rack != "" {
			racks[broker.Rack] = true
		}
	}
	if len(racks) > 1 {
		l.add("racks", fmt.Sprint(len(racks)), "")
	}
	var disks []int64
	for _, broker := range f.Brokers {
		var total int64
		for _, dir := range broker.Dirs {
			total += max(0, dir.TotalBytes)
		}
		if len(broker.Dirs) > 0 {
			disks = append(disks, total)
		}
	}
	if len(disks) > 0 && slices.Min(disks) > 0 {
		l.add("disk_size", units.Bytes(slices.Min(disks)).String(), "of the smallest broker")
	} else {
		l.add("disk_size", "", "such as 4TB")
	}
	l.add("disk_bandwidth", "", "such as 500MB/s")
	l.add("network", "", "such as 10Gbit/s")
	return l
}

func (f facts) addTraffic(l *lines, topic *admin.Topic) {
	start, reached := history(topic)
	if len(reached) == 0 {
		l.add("throughput", "", "not known")
		return
	}
	if peak, mean := rates(reached); peak > 0 {
		l.add("throughput", units.Rate{PerSecond: peak, Records: true}.String(), "")
		l.add("mean_throughput", units.Rate{PerSecond: mean, Records: true}.String(), "")
	} else {
		l.add("throughput", "", "nothing was written in 24 hours")
	}
	// Compaction and tiering leave fewer records than offsets, so the size on disk does not give that of one.
	offloaded := slices.ContainsFunc(topic.Partitions, func(p *admin.Partition) bool {
		return p.Log != nil && p.Log.Local > p.Log.Start
	})
	isWhole := !topic.Compacted() && !offloaded && (topic.Settings == nil || !topic.Settings.Tiered)
	if size := f.sizeOf(topic); isWhole && size > 0 && reached[0] > start {
		l.add("record_size", max(1, size/units.Bytes(reached[0]-start)).String(), "")
	} else {
		l.add("record_size", "", "such as 1KB")
	}
}

// history adds up a topic's log start offsets, and the offsets that it had reached at each of the ages.
// Those are nil unless all are known.
func history(topic *admin.Topic) (start int64, reached []int64) {
	reached = make([]int64, len(ages))
	for _, p := range topic.Partitions {
		if p.Log == nil || p.Log.At == nil {
			return 0, nil
		}
		start += int64(p.Log.Start)
		reached[0] += int64(p.Log.End)
		for i := 1; i < len(ages); i++ {
			reached[i] += int64(p.Log.At[ages[i]])
		}
	}
	return start, reached
}

// rates takes the offsets reached at each of the ages, and returns records a second. The mean
// starts with the first period that has records, since a topic or its retention may be under a day old.
func rates(reached []int64) (peak, mean float64) {
	var records int64
	for i := 1; i < len(reached); i++ {
		if written := reached[i-1] - reached[i]; written > 0 {
			records += written
			peak, mean = max(peak, float64(written)/(ages[i]-ages[i-1]).Seconds()), float64(records)/ages[i].Seconds()
		}
	}
	return peak, mean
}

// sizeOf is one copy of a topic, or zero if a partition's size is not known.
func (f facts) sizeOf(topic *admin.Topic) (size units.Bytes) {
	for _, p := range topic.Partitions {
		if !f.SizeKnown(p) {
			return 0
		}
		size += units.Bytes(p.Bytes)
	}
	return size
}

func (l *lines) addSettings(settings *admin.Settings, partitions int) {
	policy := strings.ReplaceAll(settings.CleanupPolicy, " ", "")
	if strings.Contains(policy, "compact") {
		l.add("cleanup", policy, "")
	}
	if !strings.Contains(policy, "delete") {
		return
	}
	if kept := units.Seconds(settings.RetentionMs) / 1000; kept < 0 || kept >= 100*units.Year {
		l.add("retention", "forever", "")
	} else if kept > 0 {
		l.add("retention", kept.String(), "")
	}
	if size := units.Bytes(settings.RetentionBytes) * units.Bytes(partitions); size > 0 && size < 1e18 {
		l.add("retention_size", size.String(), "")
	}
	if settings.Tiered {
		l.addTiering(settings, partitions)
	}
	if size := settings.SegmentBytes; size >= 1<<20 && size != defaultSegmentBytes {
		l.add("segment_size", fmt.Sprintf("%d B", min(size, math.MaxInt32)), "")
	}
}

func (l *lines) addTiering(settings *admin.Settings, partitions int) {
	l.add("tiered", "yes", "")
	if kept := units.Seconds(settings.LocalRetentionMs) / 1000; kept >= 0 && kept < 100*units.Year {
		l.add("local_retention", max(kept, 1).String(), "")
	}
	if size := units.Bytes(settings.LocalRetentionBytes) * units.Bytes(partitions); size >= 0 && size < 1e18 {
		l.add("local_retention_size", max(size, 1).String(), "")
	}
}

// groupLines lists, for each topic, the groups that read it or have committed on it.
func (f facts) groupLines() map[string][][]planfile.Line {
	byTopic := map[string][][]planfile.Line{}
	for _, group := range f.Groups {
		var l lines
		l.add("name", cmp.Or(strings.TrimSpace(group.Name), "(unnamed)"),
			words.Count(len(group.Members)+len(group.OpaqueMembers), "member")+" now")
		if group.Streams {
			l.add("group_type", "streams", "")
		} else if group.Shares() {
			l.add("group_type", "share", "")
		}
		l.add("handler_time", "", "for one record, such as 5ms")
		for _, topic := range group.Topics() {
			byTopic[topic] = append(byTopic[topic], l)
		}
	}
	return byTopic
}
