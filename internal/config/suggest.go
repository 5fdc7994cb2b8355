package config

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest returns advice for a name that is not in the table: the nearest one, if any is near.
func (t table) suggest(name string) string {
	name = strings.ToLower(name)
	advice, best := "docs/settings.md lists them all", max(2, len(name)/3)+1
	for _, row := range t.sorted {
		if gap := len(name) - len(row.name); gap >= best || -gap >= best {
			continue // also spares a long name the quadratic work
		}
		if distance := levenshtein.ComputeDistance(name, row.name); distance < best {
			advice, best = "did you mean "+row.name+"?", distance
		}
	}
	return advice
}
