package doctor

import (
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// A partition that a growth added has had less time to take records, so only those of one age are compared.

const (
	// minStep is how much more than any new partition each old one has, where only that shows a growth.
	minStep = 1.25
	// A hot key or two can by luck fill just the first so many partitions. More hardly do.
	luckyPartitions = 2
	// fewOfMany is the count from which records in only the first two are likelier skew than a growth.
	fewOfMany = 10
)

// cohorts divides a topic's active partitions into ranges that were there for the same part of a window.
type cohorts struct {
	ends    []int // ascending; the last is the count
	guessed bool  // neither the broker nor the keys confirm it
}

func (a *audit) cohorts(t *admin.Topic, window time.Duration) cohorts {
	count := len(t.Active())
	var c cohorts
	keys := a.keys[t]
	switch {
	case a.knowsSteps():
		c.ends = a.steps(t, window)
	case keys != nil && len(keys.earlierCounts) > 0:
		c.ends = a.guessSteps(t, window)
	case keys != nil && keys.distinct > keys.keyless && (keys.hashes() != 0 || keys.distinct <= minStrayKeys):
		// Its keys are where today's count puts them, or too few to have been even before.
	default:
		c.ends = a.guessSteps(t, window)
		c.guessed = len(c.ends) > 0
	}
	c.ends = distinct(append(slices.DeleteFunc(c.ends, func(end int) bool { return end < 1 || end > count }), count))
	return c
}

// knowsSteps is false on Kafka, which does not tell when a partition was added.
func (a *audit) knowsSteps() bool {
	_, lacking := a.gap(admin.ResizeSteps)
	return a.Software == admin.Partita && !lacking
}

// steps returns the counts that a topic had within a window, or that its producers may still have gone by.
func (a *audit) steps(t *admin.Topic, window time.Duration) (counts []int) {
	if t.Resizing == nil {
		return nil
	}
	for _, step := range t.Resizing.Growths {
		if window == ever || a.Taken.Sub(step.At) < window+metadataRefresh {
			counts = append(counts, step.From, step.To)
		}
	}
	return counts
}

// guessSteps returns the counts at which the logs look as a growth leaves them: all before are longer than all
// after, and began sooner.
func (a *audit) guessSteps(t *admin.Topic, window time.Duration) (counts []int) {
	partitions := t.Active()
	type rest struct {
		longest, shortest kafka.Offset
		began             time.Time // zero if none has a dated record
	}
	from := make([]rest, len(partitions)+1)
	from[len(partitions)].shortest = partitions[len(partitions)-1].Log.End
	for i, p := range slices.Backward(partitions) {
		next := from[i+1]
		from[i] = rest{max(next.longest, p.Log.End), min(next.shortest, p.Log.End), next.began}
		if first := p.Log.First; !first.IsZero() && (next.began.IsZero() || first.Before(next.began)) {
			from[i].began = first
		}
	}
	var began time.Time
	shortest := partitions[0].Log.End
	for count := 1; count < len(partitions); count++ {
		log, added := partitions[count-1].Log, from[count]
		shortest = min(shortest, log.End)
		if log.Start == 0 && log.First.After(began) {
			began = log.First
		}
		late := added.began.After(began) && (window == ever || a.Taken.Sub(added.began) < window)
		switch {
		case shortest == 0 || float64(shortest) < minStep*float64(added.longest):
		case added.longest == 0:
			if count > luckyPartitions || count == luckyPartitions && len(partitions) < fewOfMany {
				counts = append(counts, count)
			}
		case added.began.IsZero(): // without timestamps only the shape is left
			if count > luckyPartitions {
				counts = append(counts, count)
			}
		case late && ledByAge(t, added.longest, count <= luckyPartitions && added.shortest > 0):
			counts = append(counts, count)
		}
	}
	return counts
}

// ledByAge reports whether partition 0 had much of its lead over the later ones before they began. If strict,
// it must also have gone on after that, as it would once the topic had grown.
func ledByAge(t *admin.Topic, later kafka.Offset, strict bool) bool {
	if t.HeadStart == nil {
		return true
	}
	end := t.Partitions[0].Log.End
	return *t.HeadStart >= (end-later)/4 && (!strict || *t.HeadStart < end)
}
