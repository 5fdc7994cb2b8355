package balance

import (
	"cmp"
	"slices"
)

const (
	// A node may be above the mean by this share of it, or by so many bytes, since sizes change all the time.
	toleratedShare, toleratedBytes = 0.1, 4_000_000
	// A trade must take at least this share off its heavy node, and an exchange shift this share of its larger item.
	minRelief, minYield = 0.02, 0.2
	// A trade may carry a light node this far across the gap between the two, if nothing smaller will do.
	maxOvershoot = 0.9
	// maxTradesForEach, times the nodes, bounds the work.
	maxTradesForEach = 16
)

// scales evens out the weight on the nodes of a spread, and leaves their counts as even as they are.
type scales struct {
	*spread
	weights []int64 // by item
	on      []int64 // by node
	mean    int64
}

// weigh trades items from the heaviest nodes to the lightest, until none is too heavy or no trade helps.
func (s *spread) weigh(weight func(item int) int64) {
	w := scales{spread: s, weights: make([]int64, len(s.items)), on: make([]int64, len(s.load))}
	var total int64
	for i, it := range s.items {
		w.weights[i] = weight(i)
		for _, node := range it.on {
			w.on[node] += w.weights[i]
			total += w.weights[i]
		}
	}
	w.mean = total / int64(max(len(w.on), 1))
	for trades := 0; trades < maxTradesForEach*len(w.on) && w.relieveOne(); {
		trades++
	}
}

// relieveOne makes one trade, and reports whether there was any to make.
func (w *scales) relieveOne() bool {
	lightestFirst := make([]int, len(w.on))
	for node := range lightestFirst {
		lightestFirst[node] = node
	}
	slices.SortStableFunc(lightestFirst, func(a, b int) int { return cmp.Compare(w.on[a], w.on[b]) })
	for rank, heavy := range slices.Backward(lightestFirst) {
		if w.on[heavy]-w.mean <= max(share(w.mean, toleratedShare), toleratedBytes) {
			break
		}
		for _, light := range lightestFirst[:rank] {
			// Whatever takes the light node past the mean may have to be copied again, so that comes later.
			gap, excess := w.on[heavy]-w.on[light], w.on[heavy]-w.mean
			if w.trade(heavy, light, min(excess, w.mean-w.on[light]), len(w.items)) ||
				w.trade(heavy, light, min(excess, gap/2), len(w.items)) ||
				w.trade(heavy, light, share(gap, maxOvershoot), 1) {
				return true
			}
		}
	}
	return false
}

func share(whole int64, part float64) int64 { return int64(float64(whole) * part) }

// trade shifts up to some weight from one node to another, with at most so many of the first one's items. Each goes
// in exchange for a lighter one, or alone while its node has more items than the other.
func (w *scales) trade(heavy, light int, limit int64, most int) bool {
	if limit < share(w.on[heavy], minRelief) {
		return false
	}
	var going, coming []int
	offered, spare, left := w.movable(light, heavy), w.load[heavy] > w.load[light], limit
	for _, i := range slices.Backward(w.movable(heavy, light)) {
		if len(going) == most || w.weights[i] == 0 {
			break
		}
		if spare && w.weights[i] <= left {
			going, spare, left = append(going, i), false, left-w.weights[i]
			continue
		}
		at, _ := slices.BinarySearchFunc(offered, w.weights[i]-left, func(item int, least int64) int {
			return cmp.Compare(w.weights[item], least)
		})
		if at == len(offered) || w.weights[i]-w.weights[offered[at]] <= share(w.weights[i], minYield) {
			continue
		}
		going, coming, left = append(going, i), append(coming, offered[at]), left-w.weights[i]+w.weights[offered[at]]
		copy(offered[1:at+1], offered[:at])
		offered = offered[1:]
	}
	shifted := limit - left
	if shifted <= share(w.on[heavy], minRelief) {
		return false
	}
	for _, i := range going {
		w.move(i, step{from: heavy, to: light})
	}
	for _, i := range coming {
		w.move(i, step{from: light, to: heavy})
	}
	w.on[heavy] -= shifted
	w.on[light] += shifted
	return true
}

// movable lists the items that may go from one node to another, the lightest first.
func (w *scales) movable(from, to int) (items []int) {
	for cost := -1; cost <= 1; cost++ {
		if st := (step{from, to, cost}); w.possible(st) {
			items = append(items, w.takers(st)...)
		}
	}
	slices.SortStableFunc(items, func(a, b int) int { return cmp.Compare(w.weights[a], w.weights[b]) })
	return items
}
