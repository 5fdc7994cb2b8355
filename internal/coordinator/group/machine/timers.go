package machine

import (
	"container/heap"
	"time"
)

// WakeAt returns when Tick is next due, or false when nothing waits for time to pass.
func (m *Machine) WakeAt() (time.Time, bool) {
	if len(m.timers) == 0 {
		return time.Time{}, false
	}
	return m.timers[0].at, true
}

// Tick handles the earliest deadline, if it has passed. It handles only one, so
// that each group's records are a batch of their own.
func (m *Machine) Tick(env Env) Effects {
	m.begin(env)
	if at, ok := m.WakeAt(); ok && !at.After(env.Now) {
		due := m.timers[0]
		m.disarm(due)
		due.fire()
	}
	return m.end()
}

// A timer is a deadline that can be moved in logarithmic time.
type timer struct {
	fire  func()
	at    time.Time
	index int // in the heap, while armed
	armed bool
}

func (m *Machine) arm(t *timer, after time.Duration) {
	t.at = m.env.Now.Add(after)
	if t.armed {
		heap.Fix(&m.timers, t.index)
		return
	}
	t.armed = true
	heap.Push(&m.timers, t)
}

// armBy is arm, except that it never postpones.
func (m *Machine) armBy(t *timer, after time.Duration) {
	if !t.armed || m.env.Now.Add(after).Before(t.at) {
		m.arm(t, after)
	}
}

func (m *Machine) disarm(t *timer) {
	if t.armed {
		t.armed = false
		heap.Remove(&m.timers, t.index)
	}
}

// timers implements heap.Interface, earliest first.
type timers []*timer

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].at.Before(h[j].at) }

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timers) Push(element any) {
	t := element.(*timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return t
}
