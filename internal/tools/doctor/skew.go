package doctor

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

const harmfulRate = 1e6 // bytes a second

// Why a topic's skew gets no verdict.
const (
	noOffsets     = "a partition's offsets are unknown (mend what is offline, or see --acls)"
	mayBeChance   = "uneven, but a few batches or keys could do that by chance (look again after more writes"
	mayBeOneRun   = "one partition has most records: a hot key, or one run of records without keys (--sample tells)"
	mayHaveGrown  = "the first partitions have most records, as after a growth (look again after more writes"
	nothingToPair = "grown from one partition, which has none of its age to compare with (look again in a day)"
)

// skew is how a topic's traffic spreads over its partitions.
type skew struct {
	window  time.Duration
	inBytes bool
	all     []float64 // by active partition; nil if there is nothing to judge
	doubt   string    // why there is no verdict

	// If found, these partitions differ by more than chance explains. They begin with the number first.
	found bool
	shares
	first int
}

// busiest returns the partition that took the most of those that were compared.
func (s *skew) busiest(t *admin.Topic) *admin.Partition {
	return t.Partitions[s.first+slices.Index(s.amounts, s.most)]
}

// hot returns the partitions that were found to be hot.
func (s *skew) hot() []int32 { return s.where(s.isHot) }

func (s *skew) where(test func(amount float64) bool) (partitions []int32) {
	for i, amount := range s.amounts {
		if s.found && test(amount) {
			partitions = append(partitions, int32(s.first+i))
		}
	}
	return partitions
}

func (a *audit) skew(t *admin.Topic) *skew {
	if a.skews[t] == nil {
		a.skews[t] = a.measureSkew(t)
	}
	return a.skews[t]
}

// measureSkew goes by recent traffic, and by all that was ever written if that is too little for a verdict.
func (a *audit) measureSkew(t *admin.Topic) *skew {
	s := &skew{}
	if len(t.Active()) < 2 {
		return s
	}
	if !hasHistory(t.Active()) {
		return &skew{doubt: noOffsets}
	}
	for _, window := range a.windows(t) {
		records := recordsIn(t, window)
		if slices.Max(records) == 0 {
			continue
		}
		c := a.cohorts(t, window)
		s = a.compare(t, c, skew{window: window, all: records})
		if s.found {
			break
		}
		// Bytes would only repeat a doubt about the records, unless those differ in size.
		if weighable(t) && a.sized(t) && (s.doubt == "" || sizesDiffer(t)) {
			if heavy := a.compare(t, c, skew{window: window, all: bytesOf(t, records), inBytes: true}); heavy.found {
				return heavy
			} else if s.doubt == "" {
				s.doubt = heavy.doubt
			}
		}
		if s.doubt == "" {
			break
		}
	}
	if s.all != nil && !s.found && s.doubt == "" && (t.Settings == nil || !a.sized(t)) {
		reasons, _ := a.lacking([]admin.Source{admin.LogDirs, admin.TopicSettings})
		s.doubt = strings.Join(append([]string{"only records were counted, and not bytes"}, reasons...), ", as ")
	}
	return s
}

func sizesDiffer(t *admin.Topic) bool {
	least, most := math.Inf(1), 0.0
	for _, p := range t.Active() {
		if size := p.RecordBytes(); size > 0 {
			least, most = min(least, size), max(most, size)
		}
	}
	return most >= hotRatio*least
}

func (a *audit) sized(t *admin.Topic) bool {
	return !slices.ContainsFunc(t.Active(), func(p *admin.Partition) bool {
		return p.Log.End > p.Log.Start && !a.SizeKnown(p)
	})
}

// compare judges each cohort by itself. One that holds the busiest partition so far is also held against the
// older ones, since being young does not explain having more.
func (a *audit) compare(t *admin.Topic, c cohorts, s skew) *skew {
	test := func(first, end int) bool {
		part := sharesOf(s.all[first:end])
		if !part.uneven() {
			return false
		}
		s.found = part.beyondChance(a.lump(t, part, s.inBytes))
		switch {
		case s.found:
			s.shares, s.first, s.doubt = part, first, ""
		case !s.inBytes && a.lacksSamples() && part.most >= hotShare*part.total && part.beyondChance(keyedLump):
			s.doubt = mayBeOneRun
		default:
			s.doubt = mayBeChance + a.orSample()
		}
		return s.found
	}
	first := 0
	for _, end := range c.ends {
		if first > 0 && slices.Max(s.all[first:end]) > slices.Max(s.all[:first]) && test(0, end) || test(first, end) {
			return &s
		}
		first = end
	}
	s.shares = sharesOf(s.all)
	switch oldest := c.ends[0]; {
	case !s.uneven() || oldest == len(s.all):
	case c.guessed && (oldest <= luckyPartitions || slices.Max(s.all[oldest:]) == 0):
		s.doubt = mayHaveGrown + a.orSample()
	case oldest == 1:
		s.doubt = nothingToPair
	}
	return &s
}

func (a *audit) lacksSamples() bool {
	gap, ok := a.gap(admin.Samples)
	return ok && !gap.Partial
}

// orSample ends the way to a verdict.
func (a *audit) orSample() string {
	if a.lacksSamples() {
		return ", or with --sample)"
	}
	return ")"
}

func (s *skew) unit() string {
	if s.inBytes {
		return "bytes"
	}
	return "records"
}

func (s *skew) period() string {
	switch s.window {
	case ever:
		return "written so far"
	case admin.Day:
		return "of the last day"
	default:
		return "of the last " + span(s.window)
	}
}

func (s *skew) chart() *Chart {
	chart := &Chart{Title: s.unit() + " " + s.period(), Label: "partition"}
	for i, amount := range s.all {
		chart.Bars = append(chart.Bars, Bar{ID: int32(i), Value: int64(amount)})
	}
	for _, number := range s.hot() {
		chart.Bars[number].Marked = true
	}
	return chart
}

func (s *skew) summary() (string, Measure) {
	among := ""
	if len(s.amounts) < len(s.all) {
		among = fmt.Sprintf(" in partitions %d-%d", s.first, s.first+len(s.amounts)-1)
	}
	hot, starved := s.hot(), s.where(s.starves)
	if len(hot) == 0 {
		return fmt.Sprintf("Next to none of the %s %s%s went to %s.", s.unit(), s.period(), among, numbered(starved)),
			measure(100*ratio(len(starved), len(s.amounts)), 100*starvedShare, "percent of partitions starved")
	}
	var taken float64
	for _, number := range hot {
		taken += s.all[number]
	}
	times := s.most / s.mean()
	summary := fmt.Sprintf("%s took %s of the %s %s%s, %s%.1f times the mean.",
		numbered(hot), percent(taken/s.total), s.unit(), s.period(),
		among, agree(len(hot), "", "the busiest "), times)
	summary = strings.ToUpper(summary[:1]) + summary[1:]
	if times < hotRatio {
		return summary, measure(100*s.most/s.total, 100*hotShare, "percent of the traffic")
	}
	return summary, measure(times, hotRatio, "times the mean")
}

// hasFewWriters reports whether a broker or a framework keys a topic by group, connector or the like, so that one
// partition has most of it by design. Streams keys its topics by the application's own keys.
func hasFewWriters(t *admin.Topic) bool {
	return isManaged(t) && !strings.HasSuffix(t.Name, "-changelog") && !strings.HasSuffix(t.Name, "-repartition")
}

// rate returns the bytes a second that a partition took in the last hour.
func (a *audit) rate(p *admin.Partition) float64 {
	if !a.dated(p.Log) {
		return 0
	}
	records, window := a.written(p.Log, time.Hour)
	return records * p.RecordBytes() / window.Seconds()
}

// judgedSkews yields the topics that have a verdict, and notes those that have none.
func (a *audit) judgedSkews(yield func(*admin.Topic, *skew) bool) {
	a.applies(false, "no topic with several partitions has records")
	for t := range a.topics() {
		s := a.skew(t)
		switch {
		case hasFewWriters(t) && (!s.found || a.rate(s.busiest(t)) < harmfulRate):
		case s.doubt != "":
			a.cannotJudge(about(t), s.doubt)
		case s.all != nil:
			a.judged()
			if !yield(t, s) {
				return
			}
		}
	}
}

func checkHotPartitions(a *audit) {
	for t, s := range a.judgedSkews {
		if !s.found {
			continue
		}
		f := Finding{
			Severity: Info, Subject: about(t), Confidence: Likely, Chart: s.chart(),
			Consequence: "A partition has one reader in a group, so some do much of the work while others wait.",
			Fix:         a.skewCause(t, s).fix,
		}
		f.Summary, f.Measure = s.summary()
		if s.severe() {
			f.Severity = Warning
		}
		busiest := s.busiest(t)
		var behind []string
		for _, r := range a.readers[t] {
			if r.behind(busiest) && !r.group.Shares() {
				behind = append(behind, r.group.Name)
			}
		}
		if rate := a.rate(busiest); len(behind) > 0 {
			f.Severity = Warning
			f.Consequence = fmt.Sprintf("One consumer has to read partition %d alone, and %s %s behind there.",
				busiest.Number, listed("group", behind), agree(len(behind), "is", "are"))
		} else if rate >= harmfulRate {
			f.Severity = Warning
			f.Consequence = fmt.Sprintf("One broker and one consumer have to take the %s/s of partition %d alone.",
				size(rate), busiest.Number)
		}
		if used := slices.Index(s.all, 0); !a.knowsSteps() && used > 0 && used <= luckyPartitions &&
			slices.Max(s.all[used:]) == 0 {
			f.Consequence += fmt.Sprintf(" It is no fault if the topic has just grown from %s, which Kafka "+
				"does not tell.",
				words.Count(used, "partition"))
		}
		a.report(f)
	}
}
