package doctor

import (
	"slices"

	"github.com/partita-log/partita/internal/tools/admin"
)

// growsInOrder reports whether `partita topic grow` takes a count without --unordered.
func (a *audit) growsInOrder(t *admin.Topic, to int) bool {
	return a.Software == admin.Partita && to%len(t.Partitions) == 0 && !t.Compacted() &&
		(t.Settings == nil || !t.Settings.OrderOff) &&
		!slices.ContainsFunc(a.readers[t], func(r *reading) bool { return a.IsStreams(r.group) })
}
