package collect

import (
	"context"
	"slices"

	"github.com/partita-log/partita/internal/tools/doctor"
)

// holds notes the partitions that a growth withholds from the groups that are reading.
func (c *collector) holds(ctx context.Context) {
	if c.Holds == nil || len(c.snapshot.Groups) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	holdings, err := c.Holds(ctx)
	if err != nil {
		c.addGap(doctor.Members, doctor.Gap{Reason: err.Error(), Partial: true})
	}
	for _, h := range holdings {
		g := c.snapshot.Group(h.Group)
		if g == nil || !h.Active || h.Exempt != nil {
			continue
		}
		g.Grown = append(g.Grown, h.Topic)
		if len(h.Holds) == 0 {
			continue
		}
		if g.Withheld == nil {
			g.Withheld = map[string][]int32{}
		}
		for _, p := range slices.Sorted(slices.Values(h.Withheld())) {
			g.Withheld[h.Topic] = append(g.Withheld[h.Topic], int32(p))
		}
	}
}
