package records

import "slices"

// The queues of a search share queueBytes, but each has room for some records.
const queueBytes, leastQueueBytes = 64 << 20, 16 << 10

// enqueue returns what keeps a key's records in an empty queue, and reports whether that has room for more.
func (s *scan) enqueue(c *cursor) func(*Record) bool {
	room := max(queueBytes/len(s.open), leastQueueBytes)
	return func(r *Record) bool {
		c.queue = append(c.queue, r.Clone())
		room -= r.Size()
		return room > 0
	}
}

// release hands out a key's records for as long as it is sure which is next. A log's own order comes first, then
// the gates of resizes, and where those say nothing, as on Apache Kafka, the timestamps.
// At the last call it does not wait for partitions that have yet to find a record, unless they keep a gate closed.
func (s *scan) release(last bool) {
	searching := func(c *cursor) bool { return c.isLive() && len(c.queue) == 0 }
	if !last && slices.ContainsFunc(s.open, searching) {
		return
	}
	queued := slices.DeleteFunc(slices.Clone(s.open), func(c *cursor) bool { return len(c.queue) == 0 })
	for _, t := range s.topics {
		t.replan()
	}
	for !s.isFull() {
		var first *cursor
		for _, c := range queued {
			if len(c.queue) > 0 && c.queue[0].Offset < c.topic.plan.Limit(c.Partition) &&
				(first == nil || c.queue[0].Timestamp < first.queue[0].Timestamp) {
				first = c
			}
		}
		if first == nil {
			return
		}
		s.hand(first.queue[0])
		first.queue[0], first.queue = nil, first.queue[1:]
		if !last && searching(first) {
			return
		}
		if due, awaited := first.topic.plan.Awaited[first.Partition]; awaited && first.visited() >= due {
			first.topic.replan()
		}
	}
}
