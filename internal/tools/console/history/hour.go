package history

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/kafka"
)

// These bound the memory: a topic takes 20 bytes at each point, and a group 24, which is 16 MB in all.
const (
	Points    = 360
	MaxTopics = 1000 // the busiest at each point. One without traffic takes no room
	MaxGroups = 1000 // those with most lag at each point
)

// Gap stands for a value that is not known.
const Gap = -1

// frame is the cluster at the end of one step. It never changes.
type frame struct {
	at      slot
	traffic *traffic   // nil if it is not known
	lags    []groupLag // by group
}

// hour is a ring of frames.
type hour struct {
	step  time.Duration
	since time.Time

	mu     sync.Mutex
	frames [Points]*frame
	latest slot
}

func (h *hour) keep(f *frame) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.frames[f.at%Points], h.latest = f, f.at
}

// Series is one figure at each step, oldest first.
type Series struct {
	Values [Points]float64
	Step   time.Duration
	Until  time.Time // of the last value
	Since  time.Time // when the recording began
	// Crowded is set if some gap may be for lack of room, and not of an answer.
	Crowded bool
}

func (h *hour) series(value func(*frame) (value float64, crowded bool)) Series {
	h.mu.Lock()
	frames, latest := h.frames, h.latest
	h.mu.Unlock()
	// The current step's round may be under way, and is no gap yet.
	last := slot(time.Now().UnixNano() / int64(h.step))
	if latest < last {
		last--
	}
	s := Series{Step: h.step, Until: time.Unix(0, int64(last)*int64(h.step)), Since: h.since}
	for i := range s.Values {
		at := last - slot(Points-1-i)
		s.Values[i] = Gap
		if f := frames[at%Points]; f != nil && f.at == at {
			var crowded bool
			s.Values[i], crowded = value(f)
			s.Crowded = s.Crowded || crowded
		}
	}
	return s
}

// Traffic is the records a second of all topics but the internal ones, deleted topics too.
func (h *hour) Traffic() Series {
	return h.series(func(f *frame) (float64, bool) {
		if f.traffic == nil {
			return Gap, false
		}
		return f.traffic.Total, false
	})
}

// TrafficOf is the records a second of some topics.
func (h *hour) TrafficOf(topics map[kafka.TopicID]bool) Series {
	return h.series(func(f *frame) (float64, bool) {
		if f.traffic == nil {
			return Gap, false
		}
		rate, found := 0.0, 0
		for _, t := range f.traffic.Topics {
			if topics[t.Topic] {
				rate += float64(t.Rate)
				found++
			}
		}
		if f.traffic.Cut && found < len(topics) {
			return Gap, true
		}
		return rate, false
	})
}

// Lag is a group's lag over all its topics.
func (h *hour) Lag(group string) Series {
	return h.lag(group, func(digest) bool { return true })
}

// LagWithin is Lag with a gap wherever the group's topics were other than these. So it tells nothing of any other.
func (h *hour) LagWithin(group string, topics []string) Series {
	var wanted digest
	for _, topic := range topics {
		wanted += digestOf(topic)
	}
	return h.lag(group, func(covered digest) bool { return covered == wanted })
}

func (h *hour) lag(group string, admits func(topics digest) bool) Series {
	key := digestOf(group)
	return h.series(func(f *frame) (float64, bool) {
		i, found := slices.BinarySearchFunc(f.lags, key, func(l groupLag, key digest) int {
			return cmp.Compare(l.Group, key)
		})
		if !found || !admits(f.lags[i].Topics) {
			return Gap, !found && len(f.lags) == MaxGroups
		}
		return float64(f.lags[i].Records), false
	})
}
