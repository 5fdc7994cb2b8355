package differential

// knownDifference is a way in which Partita answers unlike Kafka on purpose.
type knownDifference struct {
	// name is its entry in docs/compatibility.md, which gives the reason.
	name string
	// patterns are the differences as a failure would print them, with "…" for any text. Each must occur.
	patterns []string
}

var known = []knownDifference{}
