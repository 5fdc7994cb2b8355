package doctor

import (
	"cmp"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// This file tells from several looks how a group fares on a partition. It goes by offsets alone, since producers
// may stamp records with any time. Lag is a sawtooth: it climbs with each write, and drops with each commit.
// So only its floor counts, which is the lag just after a commit.

const (
	// stuckAfter is longer than the usual intervals between commits.
	stuckAfter = time.Minute
	// stages is into how many parts a watch is cut. The floor must rise from each to the next.
	stages = 3
	// minRise is in records, for a partition that takes only a few.
	minRise = 5
)

// course is where a lag is going.
type course uint8

const (
	unclear course = iota
	level
	gaining // the lag falls
	losing  // it is read, but more slowly than it is written
	frozen  // the commit stands still with records waiting
)

// Why a course is unclear.
const (
	notWatched   = "commits were seen at only one look (watch again)"
	notCommitted = "a partition has records and no commit (look again after one)"
	standsStill  = "records wait and commits stand still, but not yet for long (use --watch 5m)"
	mayBeRising  = "the lag may be rising, or that may be a burst (watch for longer)"
)

// trend is what the looks show of one partition.
type trend struct {
	course course
	doubt  string // why it is unclear
	// waitedAtMost bounds the true age of what waits: at a look so long ago none of it was written. 0 is no bound.
	waitedAtMost time.Duration
	// prompt is set if just after a commit nothing waits but the latest writes.
	prompt bool
}

// sighting is a position at one look.
type sighting struct {
	position
	at  time.Time
	end kafka.Offset
}

// trends returns those of a reading, by partition.
func (a *audit) trends(r *reading) []trend {
	seen := make([][]sighting, len(r.topic.Partitions))
	for _, look := range append(slices.Clone(a.Earlier), a.Snapshot) {
		g, t := look.Group(r.group.Name), look.Topic(r.topic.Name)
		if g == nil || t == nil || t.ID != r.topic.ID {
			continue
		}
		for i, p := range t.Partitions[:min(len(t.Partitions), len(seen))] {
			at, ok := positionOf(g, t, p)
			if !ok {
				continue
			}
			if n := len(seen[i]); n > 0 && at.commit < seen[i][n-1].commit {
				seen[i] = nil // the group was reset, which is no trend
			}
			seen[i] = append(seen[i], sighting{at, look.Taken, p.Log.Stable})
		}
	}
	trends := make([]trend, len(seen))
	for i, p := range r.topic.Partitions {
		_, placed := positionOf(r.group, r.topic, p)
		switch {
		case placed:
			trends[i] = trendOf(seen[i], slackOf(p))
		case p.Log == nil || r.group.Commits == nil:
			trends[i].doubt = noOffsets
		case p.Log.Start == p.Log.End:
			trends[i] = trend{course: level, prompt: true}
		default:
			trends[i].doubt = notCommitted
		}
	}
	return trends
}

// trendOf takes the sightings oldest first.
func trendOf(seen []sighting, slack int64) trend {
	now := seen[len(seen)-1]
	if now.readable <= slack {
		return trend{course: level, prompt: true}
	}
	if len(seen) < 2 {
		return trend{doubt: notWatched}
	}
	var t trend
	var commits []sighting // the first after each
	var burst int64        // the most that was written between two looks
	still := now           // the first since which the commit has stood with records waiting
	for i, then := range slices.Backward(seen[:len(seen)-1]) {
		next := seen[i+1]
		if then.commit != next.commit || then.next != next.next {
			commits = append(commits, next)
		}
		if still == next && then.commit == now.commit && then.readable > slack {
			still = then
		}
		if t.waitedAtMost == 0 && int64(then.end-now.next) <= slack {
			t.waitedAtMost = now.at.Sub(then.at)
		}
		burst = max(burst, int64(next.end-then.end))
	}
	slices.Reverse(commits)
	stood := now.at.Sub(still.at)
	switch {
	case stood >= admin.Behind, len(commits) == 0 && now.at.Sub(seen[0].at) >= stuckAfter &&
		stood >= stuckAfter*3/4 && now.readable > still.readable:
		t.course = frozen
	case len(commits) == 0:
		t.doubt = standsStill
	default:
		// A look comes some time after a commit, and finds what was written meanwhile.
		t.follow(seen, commits, burst+burst/4+minRise)
		if t.course != losing && stood > max(3*longestPause(seen[0], commits), stuckAfter/4) {
			t.course, t.doubt, t.prompt = unclear, standsStill, false
		}
	}
	return t
}

// longestPause returns the longest time from a sighting to the first commit, or from one commit to the next.
func longestPause(previous sighting, commits []sighting) (longest time.Duration) {
	for _, commit := range commits {
		longest, previous = max(longest, commit.at.Sub(previous.at)), commit
	}
	return longest
}

// follow sets the course of a commit that moves. A change of the floor within noise means nothing.
func (t *trend) follow(seen, commits []sighting, noise int64) {
	points := commits
	if len(commits) < stages {
		// The first look may be anywhere on its tooth, so it can hide a rise, but not fake one.
		points = append([]sighting{seen[0]}, commits...)
	}
	floors := floorsOf(points)
	last := floors[len(floors)-1]
	rise, steady := last-floors[0], true
	for i := 1; i < len(floors); i++ {
		steady = steady && floors[i]-floors[i-1] > rise/10
	}
	usual := int64(seen[len(seen)-1].end-seen[0].end) / int64(len(seen)-1)
	t.prompt = last <= usual+usual/4+minRise
	switch {
	case rise > noise && steady:
		t.course = losing
	case t.prompt:
		t.course = level
	case rise < -noise && seen[len(seen)-1].readable < seen[0].readable:
		t.course = gaining
	case rise > noise/2, len(commits) < stages && seen[len(seen)-1].end > seen[0].end:
		t.doubt = mayBeRising
	default:
		t.course = level
	}
}

// floorsOf returns the least lag of each stage, or each lag if there are fewer sightings than stages.
func floorsOf(all []sighting) []int64 {
	floors := make([]int64, min(stages, len(all)))
	for i := range floors {
		stage := all[i*len(all)/len(floors) : (i+1)*len(all)/len(floors)]
		least := slices.MinFunc(stage, func(x, y sighting) int { return cmp.Compare(x.readable, y.readable) })
		floors[i] = least.readable
	}
	return floors
}
