package records

import (
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// Cut is what ended a search early.
type Cut int

// The limits of a query, and the end of its context.
const (
	NotCut Cut = iota
	CutMatches
	CutBytes
	CutTime
	CutStopped
)

// Part is what a search did with one partition.
type Part struct {
	Topic     string
	Partition int32
	// It was to read from From up to End, and has come to Next. All are kafka.NoOffset if the leader never said.
	From, Next, End kafka.Offset

	Skipped bool  // the key is not likely to be here
	Deleted int64 // offsets that left the log before the search came to them
	Open    int64 // offsets after End that wait for an open transaction
	Err     error // why it could not go on
}

func (p *Part) isUnread() bool { return p.Next < p.End || p.Err != nil }

// Result accounts for a search.
type Result struct {
	Progress
	Cut   Cut
	Parts []Part // by topic and partition
	// Placed says for each topic with skipped partitions how its keys were placed, such as "murmur2 over 12".
	Placed    map[string]string
	Undecoded Undecoded

	resumed bool
}

// Undecoded counts the records that might have matched if a schema registry had decoded them.
type Undecoded struct {
	Records int64
	Err     error // of the first
}

// Complete reports whether every record that the query covers was judged.
func (r *Result) Complete() bool { return !r.Skipped() && !r.FellShort() }

// Skipped reports whether some partition was left out because the key is not likely to be there.
func (r *Result) Skipped() bool {
	return slices.ContainsFunc(r.Parts, func(p Part) bool { return p.Skipped })
}

// FellShort reports whether the search missed records that it meant to judge.
func (r *Result) FellShort() bool {
	return r.Undecoded.Records > 0 ||
		slices.ContainsFunc(r.Parts, func(p Part) bool { return !p.Skipped && p.isUnread() || p.Deleted > 0 })
}

// Rest is what the search meant to read and did not, for Query.Resume. It is empty if nothing is left.
func (r *Result) Rest() Positions {
	rest := Positions{}
	for _, p := range r.Parts {
		if !p.Skipped && p.isUnread() {
			rest.set(p.Topic, p.Partition, p.Next)
		}
	}
	return rest
}

// Reached is where to go on in each partition, for Query.After.
func (r *Result) Reached() Positions {
	reached := Positions{}
	for _, p := range r.Parts {
		if p.Skipped {
			p.Next = p.End
		}
		reached.set(p.Topic, p.Partition, p.Next)
	}
	return reached
}

// Summary says what was found, and in how much.
func (r *Result) Summary() string {
	found := words.Number(r.Matches) + " matches"
	if r.Matches == 1 {
		found = "1 match"
	}
	read := fmt.Sprintf("%s (%v)", words.Count(r.Records, "record"), units.Bytes(r.Bytes))
	switch {
	case !r.Complete():
		return fmt.Sprintf("%s in the %s read, which may not be all", found, read)
	case r.resumed:
		return fmt.Sprintf("%s in the remaining %s", found, read)
	}
	return fmt.Sprintf("%s in %s of %s", found, read, words.Count(len(r.Parts), "partition"))
}

var cutTexts = map[Cut]string{
	CutMatches: "stopped at the limit on matches", CutBytes: "stopped at the limit on bytes",
	CutTime: "stopped at the limit on time", CutStopped: "was interrupted",
}

// Caveats says what the search did not read, and why. Each is a sentence without a capital or a full stop.
func (r *Result) Caveats() []string {
	var caveats []string
	if r.Cut != NotCut {
		caveats = append(caveats, fmt.Sprintf("the search %s, %d%% of the way", cutTexts[r.Cut], int(100*r.Done)))
	}
	add := func(reason func(*Part) string) { caveats = append(caveats, r.Sentences(reason)...) }
	add(func(p *Part) string {
		if p.Err == nil {
			return ""
		}
		return "could not be read to the end: " + p.Err.Error()
	})
	add(func(p *Part) string {
		return only(p.Deleted > 0, "lost records to retention or deletion before the search came to them")
	})
	add(func(p *Part) string {
		return only(p.Skipped, "was not read: samples show keys placed by "+r.Placed[p.Topic]+
			", which puts this key elsewhere")
	})
	add(func(p *Part) string {
		return only(p.Open > 0, "has an open transaction, and was not read from there on")
	})
	if r.Undecoded.Records > 0 {
		caveats = append(caveats,
			fmt.Sprintf("could not look into %s: %v", words.Count(r.Undecoded.Records, "record"), r.Undecoded.Err))
	}
	return caveats
}

func only(applies bool, text string) string {
	if applies {
		return text
	}
	return ""
}

// Sentences joins the partitions of a topic that have the same reason: "partition 1,4-7 of orders REASON".
// Those whose reason is empty are left out.
func (r *Result) Sentences(reason func(*Part) string) []string {
	const most = 10
	type group struct{ topic, reason string }
	var groups []group
	partitions := map[group][]int32{}
	for i := range r.Parts {
		p := &r.Parts[i]
		if g := (group{p.Topic, reason(p)}); g.reason != "" {
			if partitions[g] == nil {
				groups = append(groups, g)
			}
			partitions[g] = append(partitions[g], p.Partition)
		}
	}
	var sentences []string
	for _, g := range groups[:min(len(groups), most)] {
		sentences = append(sentences,
			fmt.Sprintf("partition %s of %s %s", words.Ranges(partitions[g]), g.topic, g.reason))
	}
	if len(groups) > most {
		sentences = append(sentences, "the same goes for "+words.Count(len(groups)-most, "more case"))
	}
	return sentences
}
