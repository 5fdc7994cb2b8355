package pages

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/records"
)

// stepLimits bound one request's share of a search. The node keeps nothing between two: the page has a form for the
// next, which search.js sends for as long as the visitor has asked it to.
var stepLimits = records.Limits{Matches: pageRows, Bytes: 64 << 20, Time: 5 * time.Second}

// maxCaveats bounds those that a search carries along.
const maxCaveats = 20

// searched is what the steps of a search have come to so far.
type searched struct {
	Began                   time.Time // from which its ages count
	Rest                    string    // a records.Positions; empty once nothing is left
	Bytes, Records, Matches int64
	Done                    float64
	Skipped                 bool     // some partitions were left out as unlikely
	Caveats                 []string // those that no later step can mend
}

// add takes a step's result. It returns the caveats that the next step may mend.
func (s *searched) add(step *records.Result) (passing []string) {
	s.Rest = step.Rest().String()
	s.Bytes += step.Bytes
	s.Records += step.Records
	s.Matches += step.Matches
	s.Done += (1 - s.Done) * step.Done
	s.Skipped = s.Skipped || step.Skipped()

	uncut := *step
	uncut.Cut, uncut.Parts = records.NotCut, slices.Clone(step.Parts)
	all := uncut.Caveats()
	for i := range uncut.Parts {
		uncut.Parts[i].Err = nil
	}
	lasting := uncut.Caveats()
	for _, caveat := range lasting {
		if !slices.Contains(s.Caveats, caveat) && len(s.Caveats) < maxCaveats {
			s.Caveats = append(s.Caveats, caveat)
		}
	}
	return slices.DeleteFunc(all, func(caveat string) bool { return slices.Contains(lasting, caveat) })
}

type searchView struct {
	Head    topicHead
	Form    searchForm
	Problem string

	Table      *recordTable // nil before a search
	So         searched
	Caveats    []string
	Cut        bool   // by the limits of a step, so that the next is sure to get further
	Next       string // So as JSON, if something is left
	Everywhere string // the address of the same search in all partitions, if some were left out
}

// Found counts the matches in words.
func (s searchView) Found() string {
	if s.So.Matches == 1 {
		return "1 match"
	}
	return words.Number(s.So.Matches) + " matches"
}

// Percent is for a search that is cut, and so is below 100.
func (s searchView) Percent() int { return min(max(int(100*s.So.Done), 0), 99) }

func (b *browsing) searchPage(v *visit) (any, error) {
	_, _, head, err := v.readTopic()
	if err != nil {
		return nil, err
	}
	view := &searchView{Head: head, Form: readSearchForm(v), So: searched{Began: time.Now()}}
	if v.URL.RawQuery != "" {
		view.Problem, err = beside(b.step(v, view))
	}
	return view, err
}

var errBrokenForm = mistake("The form no longer says where to go on. Please begin again.")

func (b *browsing) step(v *visit, view *searchView) error {
	if so := v.PostFormValue("so"); so != "" && json.Unmarshal([]byte(so), &view.So) != nil {
		return errBrokenForm
	}
	query, err := view.Form.query(b.Registry, view.So.Began.UTC())
	if err != nil {
		return err
	}
	query.Limits = stepLimits
	query.Resume, err = records.ParsePositions(view.So.Rest)
	if err != nil {
		return errBrokenForm
	}
	table := b.newTable(listed)
	table.ByPartition = true
	table.ByTopic = query.Pattern != nil || !slices.Equal(query.Topics, []string{view.Head.Name})
	result, err := v.source.Search(v.Context(), query, table.add)
	if err != nil {
		return blame(err)
	}
	table.decode(v.Context())
	view.Table, view.Cut = table, result.Cut != records.NotCut
	passing := view.So.add(result)
	view.Caveats = sentences(slices.Concat(passing, view.So.Caveats))
	if view.So.Rest != "" {
		next, _ := json.Marshal(view.So) // every field has an encoding
		view.Next = string(next)
	}
	if view.So.Skipped {
		view.Everywhere = "?" + v.URL.RawQuery + "&everywhere=on"
	}
	return nil
}

func sentences(clauses []string) (all []string) {
	for _, clause := range clauses {
		all = append(all, sentence(errors.New(clause)))
	}
	return all
}
