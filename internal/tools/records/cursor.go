package records

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/keyorder"
)

const retryInterval = 100 * time.Millisecond

// cursor is a scan's place in one partition. Only the scan's goroutine changes it.
type cursor struct {
	Part
	topic  *topic
	leader int32

	fetching bool
	ahead    kafka.Offset // the end of the piece that is being walked, from which the next is fetched meanwhile
	served   int          // how many pieces it has had

	failingSince, notBefore time.Time

	queue []*Record // the key's records below Next, which wait for their turn
}

func (c *cursor) log() Log {
	return Log{Topic: c.Topic, TopicID: c.topic.id, Partition: c.Partition, Leader: c.leader}
}

// isLive reports whether the cursor has more to fetch.
func (c *cursor) isLive() bool { return c.Next < c.End && c.Err == nil && !c.Skipped }

// visited is the offset below which every match has been handed out.
func (c *cursor) visited() kafka.Offset {
	if len(c.queue) > 0 {
		return c.queue[0].Offset
	}
	return c.Next
}

// fail has the cursor try again later, unless that is pointless or it has failed for too long. The try began at a time.
func (c *cursor) fail(err error, began time.Time, patience time.Duration) {
	if c.failingSince.IsZero() {
		c.failingSince = began
	}
	c.notBefore = time.Now().Add(retryInterval)
	code, refused := errors.AsType[*kerr.Error](err)
	if refused && (!code.Retriable || code == kerr.CorruptMessage) || time.Since(c.failingSince) >= patience {
		c.Err = err
	}
}

func (c *cursor) recover() { c.failingSince, c.notBefore = time.Time{}, time.Time{} }

// skipDeleted goes on at the log's new start.
func (c *cursor) skipDeleted(start kafka.Offset) {
	start = min(start, c.End)
	if start > c.Next {
		c.Deleted += int64(start - c.Next)
		c.Next = start
	}
}

// replan closes the gates whose feeders have records left to hand out. One that cannot be read holds up nothing.
func (t *topic) replan() {
	if len(t.steps) == 0 {
		return
	}
	t.plan = t.steps.Plan(func(partition int32) keyorder.Cursor {
		switch c := t.cursors[partition]; {
		case c == nil || c.Skipped:
			return keyorder.Cursor{}
		case c.Err != nil:
			return keyorder.Cursor{Next: c.visited(), End: c.Next}
		default:
			return keyorder.Cursor{Next: c.visited(), End: c.End}
		}
	})
}
