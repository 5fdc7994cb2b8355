package network

import "github.com/partita-log/partita/internal/base/meter"

// pendingReply is a reply, and the memory that it holds until it has been sent.
type pendingReply struct {
	Reply
	memory claim // none if it is little
	timing meter.Stopwatch
}

// pend takes over what the request reserved. A reply that knows its size holds that instead.
func (c *conn) pend(reply Reply, timing meter.Stopwatch) pendingReply {
	if reply == nil {
		return pendingReply{timing: timing}
	}
	pending := pendingReply{reply, c.frame.work, timing}
	c.frame.work = claim{}
	switch size := int64(reply.Size()); {
	case size > 0 && pending.memory.bytes > 0:
		pending.memory.resize(c.server.work.clamp(size))
	case size > FreeBytes:
		pending.memory = c.work.overdraw(size)
	}
	return pending
}

func (c *conn) enqueue(reply pendingReply) {
	if c.queue == nil {
		c.queue = make(chan pendingReply, maxWaitingReplies)
		c.server.running.Go(c.writeQueue)
	}
	c.waiting.Add(1)
	c.waitingBytes.Add(int64(reply.Size()))
	c.drained.Add(1)
	c.queue <- reply
}

// writeQueue goes on after a failed write, so that every reply gives back its memory.
func (c *conn) writeQueue() {
	for reply := range c.queue {
		size := reply.Size()
		if c.writeErr == nil {
			c.writeErr = c.writeQueued(reply.Reply)
			if c.writeErr != nil {
				c.cancel()
			}
		}
		reply.timing.Stop()
		reply.memory.release()
		c.waitingBytes.Add(-int64(size))
		c.waiting.Add(-1)
		c.drained.Done()
	}
}

// writeQueued flushes before it waits and after the last reply, so that replies which are ready share a write.
func (c *conn) writeQueued(reply Reply) error {
	if !reply.Ready() {
		if err := c.writer.flush(); err != nil {
			return err
		}
		reply.Wait(c.server.draining)
	}
	if err := reply.Write(&c.writer); err != nil || c.waiting.Load() > 1 {
		return err
	}
	return c.writer.flush()
}
