package admin

import "context"

// damage notes the replicas that are known to be damaged.
func (c *collector) damage(ctx context.Context) {
	if c.Damage == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var err error
	c.snapshot.Damage, err = c.Damage(ctx)
	if err != nil {
		c.addGap(Damage, Gap{Reason: err.Error(), Partial: len(c.snapshot.Damage) > 0, Err: err})
	}
}
