package client

import (
	"context"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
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
		if !clock.Sleep(ctx, metadataMinAge) {
			return
		}
	}
}
