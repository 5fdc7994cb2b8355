package client

import (
	"context"
	"time"
)

// changeLag is how long a broker of Apache Kafka gets to show what its controller has confirmed.
const changeLag = 5 * time.Second

// AwaitChange waits for a change that has been made to show, so that the next
// command sees it. It gives up quietly, also if the change has taken away the right to look.
func (c *Conn) AwaitChange(ctx context.Context, shows func() (bool, error)) {
	ctx, cancel := context.WithTimeout(ctx, changeLag)
	defer cancel()
	for {
		if done, err := shows(); done || err != nil {
			return
		}
		if !Pause(ctx, metadataMinAge) {
			return
		}
	}
}

// Pause waits between two attempts. It reports false, at once, if ctx ends meanwhile.
func Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
