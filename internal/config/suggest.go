package config

import "strings"

// suggest returns advice for a name that is not in the table: the nearest one, if any is near.
func (t table) suggest(name string) string {
	name = strings.ToLower(name)
	advice, best := "docs/settings.md lists them all", max(2, len(name)/3)+1
	for _, row := range t.sorted {
		if gap := len(name) - len(row.name); gap >= best || -gap >= best {
			continue // also spares a long name the quadratic work
		}
		if distance := editDistance(name, row.name); distance < best {
			advice, best = "did you mean "+row.name+"?", distance
		}
	}
	return advice
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	costs := make([]int, len(b)+1)
	for j := range costs {
		costs[j] = j
	}
	for i := range len(a) {
		diagonal := costs[0]
		costs[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = costs[j+1]
			costs[j+1] = min(replace, costs[j]+1, costs[j+1]+1)
		}
	}
	return costs[len(b)]
}
