package network

import "github.com/partita-log/partita/internal/base/meter"

// owed is a reply, and the memory that it holds until it has been sent.
type owed struct {
	Reply
	memory claim // none if it is little
	timing meter.Stopwatch
}

// owe takes over what the request reserved. A reply that knows its size holds that instead.
func (c *conn) owe(reply Reply, timing meter.Stopwatch) owed {
	if reply == nil {
		return owed{timing: timing}
	}
	o, size := owed{reply, c.frame.work, timing}, int64(reply.Size())
	c.frame.work = (claim{})
	switch {
	case size > 0 && o.memory.bytes > 0:
		o.memory.resize(c.server.work.clamp(size))
	case size > FreeBytes:
		o.memory = c.work.overdraw(size)
	}
	return o
}

func (c *conn) enqueue(reply owed) {
	if c.queue == nil {
		c.queue = make(chan owed, maxWaitingReplies)
		c.server.running.Go(c.writeQueue)
	}
	c.waiting.Add(1)
	c.waitingBytes.Add(int64(reply.Size()))
	c.drained.Add(1)
	c.queue <- reply
}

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
