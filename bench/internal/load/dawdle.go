package load

import (
	"context"
	"time"
)

// Dawdle is a consumer on a very slow link. It asks for as much as a fetch may bring, and takes a
// few kilobytes of it in each pause, until ctx ends. It returns early only if the connection fails.
func (c *Consumer) Dawdle(ctx context.Context, pause time.Duration) error {
	for i, conn := range c.conns {
		c.sessions[i].rewind()
		if err := conn.send(formatter.AppendRequest(nil, c.sessions[i].request(), 0)); err != nil {
			return err
		}
	}
	sip := make([]byte, 4<<10)
	for tick := time.Tick(pause); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		for _, conn := range c.conns {
			if _, err := conn.reader.Read(sip); err != nil {
				return err
			}
		}
	}
}
