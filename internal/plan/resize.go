package plan

// Resize previews a change of a topic's partition count.
type Resize struct {
	From int `json:"from"`
	To   int `json:"to"`
	// KeysMoved is the share of keys that hash to another partition afterwards.
	KeysMoved float64 `json:"keys_moved"`
	// Multiple is true if each new partition takes keys from one old partition alone. Only such a growth can keep order.
	Multiple bool `json:"multiple"`
	// NearestMultiples are the multiples of From around To, or To alone if it is one.
	NearestMultiples []int `json:"nearest_multiples"`
	// JoinPartners must end with the same count, or their join misses records.
	JoinPartners []string `json:"join_partners"`
	// StreamsGroups have internal topics whose count follows this topic's.
	StreamsGroups []string `json:"streams_groups"`
}

// PreviewResize returns what growing from one count to a larger one does to keys that are placed by hash modulo the count.
func PreviewResize(from, to int) Resize {
	r := Resize{
		From: from, To: to, KeysMoved: 1 - float64(gcd(from, to))/float64(to), Multiple: to%from == 0,
		NearestMultiples: []int{}, JoinPartners: []string{}, StreamsGroups: []string{},
	}
	below := to / from * from
	if below > from {
		r.NearestMultiples = append(r.NearestMultiples, below)
	}
	if !r.Multiple {
		r.NearestMultiples = append(r.NearestMultiples, below+from)
	}
	return r
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
