package planfile

import (
	"slices"
	"strings"
	"sync"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/tools/plan"
)

var (
	camelHump = lazy.Regexp(`(\p{Ll}{2})(\p{Lu})`) // two small letters, which KiB does not have
	word      = lazy.Regexp(`[\pL\pN]+|[%/#]`)
)

func splitWords(text string) []string {
	return word().FindAllString(camelHump().ReplaceAllString(text, "$1 $2"), -1)
}

// synonyms maps words to the one that the tables use. Those that map to none say nothing.
var synonyms = func() map[string]string {
	usual := map[string]string{}
	for to, from := range map[string]string{
		"":       "of in to the per / a each expected estimated est approx kafka log default required",
		"record": "records rec recs message messages msg msgs event events payload request requests transactions",
		"mean":   "avg average typical",
		"max":    "maximum",
		"count":  "number num no nr #",
	} {
		for word := range strings.FieldsSeq(from) {
			usual[word] = to
		}
	}
	return usual
}()

func usualWords(words []string) (usual []string) {
	for _, word := range words {
		word = strings.ToLower(word)
		if synonym, has := synonyms[word]; has {
			word = synonym
		}
		if word != "" {
			usual = append(usual, word)
		}
	}
	return usual
}

// phraseOf is the key in meanings of some words, in any order, with a unit of some kind.
func phraseOf(words []string, kind plan.Kind) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(words))), " ") + "|" + string(kind)
}

// phrases lists, by their meaning, the names that people write. A kind after a bar is the unit that a name needs
// to have that meaning. A meaning is a field, or several with "or", which the user must choose from.
// After a colon it has what yes and no stand for, or "partition" for a size that is each partition's.
var phrases = map[string]string{
	"topic": "topics, stream, stream name",
	"record_size": "mean record size, mean size, record|SIZE, mean record|SIZE, record length|SIZE, " +
		"mean|SIZE, value size, mean value size",
	"throughput":    "topic|RATE",
	"consumer_rate": "consumer|RATE, consumer speed",
	"growth":        "growth rate, traffic growth, volume growth",
	"horizon":       "planning horizon",
	"utilization":   "target utilization, target utilisation, max utilization",
	"retention": "retention period, record retention, data retention, retention duration, ttl, " +
		"keep for, keep|TIME, retained|TIME",
	"retention_size":           "retention|SIZE, max topic size, retention size limit",
	"retention_size:partition": "partition retention|SIZE, partition retention size",
	"local_retention":          "local retention time, local retention period, hot retention",
	"local_retention_size":     "local retention|SIZE",
	"upload_interval":          "remote storage upload interval",
	"pack_size":                "remote storage pack|SIZE",
	"cleanup":                  "clean up, clean up policy",
	"cleanup:compact/delete":   "compact, compacted, compaction",
	"segment_size":             "segment|SIZE",
	"compression_ratio":        "compression factor",
	"replicas": "rf, replica count, replicas count, copies, repl factor, rep factor, " +
		"replication factor rf, replicas rf",
	"current_partitions": "current partition count, current partitions count, existing partitions, " +
		"partitions now, partitions today",
	"pinned_partitions": "target partitions, planned partitions, desired partitions, proposed partitions, " +
		"new partitions, target partition count",
	"keys:ordered/unordered": "ordered, ordering, order, key ordering, key order, ordered keys",
	"keys:ordered/none":      "keyed, has keys",
	"distinct_keys":          "unique keys, key count, keys count, cardinality, key cardinality, distinct keys count",
	"hottest_key":            "hot key, hot key share, top key share",
	"group":                  "group id, group name, consumer group id, consumer group name",
	"handler_time": "processing time, record processing time, mean processing time, mean record processing time, " +
		"record time, record|TIME, processing|TIME, handler|TIME, record handler time, handling time, " +
		"consumer processing time, processing latency",
	"consumers":       "consumer count, consumers count, consumer instances, consumer threads, members",
	"threads_per_pod": "consumers pod",
	"outage":          "downtime, max outage, max downtime",
	"drain":           "catch up, catch up time, catchup time",
	"broker_count":    "brokers count, nodes",

	"record_size or retention_size":           "size, data size, |SIZE, topic size, storage",
	"current_partitions or pinned_partitions": "partitions, partition count, partitions count",
	"group or consumers":                      "consumer, consumer groups, groups",
	"compression_ratio or compression.type":   "compression",
	"retention or cleanup":                    "retention policy, policy",
	"retention or handler_time":               "latency, time, |TIME",
	"keys or distinct_keys":                   "key",
}

var meanings = sync.OnceValue(func() map[string]string {
	byPhrase := map[string]string{}
	add := func(name, meaning string) {
		name, kind, _ := strings.Cut(name, "|")
		byPhrase[phraseOf(usualWords(splitWords(name)), plan.Kind(kind))] = meaning
	}
	for _, field := range plan.Fields {
		for _, name := range field.Names() {
			add(name, field.Name)
		}
	}
	for meaning, names := range phrases {
		for name := range strings.SplitSeq(names, ", ") {
			add(name, meaning)
		}
	}
	return byPhrase
})

// trafficWords each say that a column is about the flow into a topic, and no more than that.
var trafficWords = strings.Fields(`throughput rate traffic volume load ingest ingestion ingress incoming inbound input
	write writes written produce produced data record topic`)

// trafficMeaning tells which rate is meant by the words that stand beside such words, or beside a rate's unit.
func trafficMeaning(words []string, u unit) (meaning string, known bool) {
	rest := slices.DeleteFunc(slices.Clone(words), isAmong(trafficWords...))
	if len(rest) == len(words) && u.kind() != plan.Rate {
		return "", false
	}
	if len(rest) == 0 && u.isOverHours() { // a day's total says nothing of the peak
		return "mean_throughput", true
	}
	meaning, known = map[string]string{
		"": "throughput", "peak": "throughput", "max": "throughput", "mean": "mean_throughput",
		"consumer": "consumer_rate", "partition": "producer_rate",
		"producer partition": "producer_rate", "producer": "throughput or producer_rate",
	}[strings.Join(rest, " ")]
	return meaning, known
}

var (
	// remarkName and idleSetting match names as plan.Fold leaves them.
	remarkName = lazy.Regexp(`^(notes?|comments?|remarks?|description|purpose|usecase|owners?|` +
		`(owning|owner)?team|contact|department|domain|service|app|application|env(ironment)?|status|priority|` +
		`format|schema)$`)
	idleSetting = lazy.Regexp(`^(log)?(mininsync(replicas)?|minisr|` +
		`compression(type|codec|(gzip|lz4|zstd)level)|codec|segment(ms|jitterms|indexbytes)|` +
		`max(imum)?(message|msg|record)(bytes|size)|messagemaxbytes|roll(ms|hours)|` +
		`deleteretentionms|filedeletedelayms|flush(ms|messages)|indexintervalbytes|` +
		`remotelogdeleteondisable|(min|max)compactionlagms|mincleanabledirtyratio|` +
		`message(timestamp(type|(before|after|difference)maxms)|formatversion|downconversionenable)|preallocate|` +
		`uncleanleaderelectionenable|(leader|follower)replicationthrottledreplicas|acks)$`)
)

// isNote reports whether a key or a column holds remarks for people.
func isNote(name string) bool { return name == "#" || remarkName().MatchString(plan.Fold(name)) }

// whyUnused is empty for a name that may matter to a plan.
func whyUnused(name string) (reason string, isSetting bool) {
	switch folded := plan.Fold(name); {
	case isNote(name):
		return "remarks", false
	case !idleSetting().MatchString(folded):
		return "", false
	case strings.Contains(folded, "compression") || folded == "codec":
		return "a codec does not say how much is saved; give compression_ratio", true
	}
	return "a setting that the plan does not model", true
}
