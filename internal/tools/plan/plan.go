// Package plan answers "how many partitions, consumers and brokers?". It is
// pure: a Sheet of text goes in, and a Plan or the sheet's Faults come out.
//
// Make reads the sheet (input_*.go), finds each topic's floors (floor.go),
// rounds them for each set of joined topics (round.go), works out consumers
// and storage for that count (topic.go), and then sizes the brokers (cluster.go)
// and the bucket (tiering.go).
package plan

import (
	"fmt"
	"math"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// Make plans what the sheet describes. Its error is a Faults. An input that is
// sound but cannot be met is no error: the plan is then not Feasible.
func Make(sheet Sheet) (Plan, error) {
	p := &planner{flags: sheet.Flags}
	p.cluster = p.readCluster(sheet.Cluster)
	inputs := p.readTopics(sheet)
	p.bucket = p.readBucket(sheet.Cluster, inputs)
	if len(p.faults) > 0 {
		return Plan{}, p.faults
	}
	topics := make([]*sizing, len(inputs))
	for i, input := range inputs {
		topics[i] = p.findFloors(input)
	}
	sets := joinSets(topics)
	for i := 0; i < len(sets) && len(p.faults) == 0; i++ {
		p.round(sets[i])
	}
	if len(p.faults) > 0 {
		return Plan{}, p.faults
	}

	result := Plan{Feasible: true, Columns: append([]Column{}, sheet.Columns...)}
	for _, set := range sets {
		for _, t := range set {
			p.finish(t, set)
		}
		resizeTogether(set)
	}
	for _, t := range topics {
		result.Topics = append(result.Topics, t.out)
		result.Feasible = result.Feasible && len(t.out.Problems) == 0
	}
	result.Cluster = p.sizeCluster(topics)
	result.Feasible = result.Feasible && len(result.Cluster.Problems) == 0
	result.Assumptions = append([]Assumption{}, p.assumptions...)
	return result, p.faults.Err()
}

// joinSets groups the topics that must share a count. A topic that is not joined is a set of one.
func joinSets(topics []*sizing) [][]*sizing {
	var sets [][]*sizing
	indexes := map[string]int{}
	for _, t := range topics {
		name := strings.ToLower(t.join)
		if i, known := indexes[name]; known && name != "" {
			t.join, sets[i] = sets[i][0].join, append(sets[i], t)
		} else {
			indexes[name], sets = len(sets), append(sets, []*sizing{t})
		}
	}
	return sets
}

func newRemarks() Remarks {
	return Remarks{Problems: []Remark{}, Warnings: []Remark{}, Explanation: []string{}}
}

func (r *Remarks) problem(id, format string, args ...any) {
	r.Problems = append(r.Problems, Remark{id, fmt.Sprintf(format, args...)})
}

func (r *Remarks) warn(id, format string, args ...any) {
	r.Warnings = append(r.Warnings, Remark{id, fmt.Sprintf(format, args...)})
}

func (r *Remarks) explain(format string, args ...any) {
	r.Explanation = append(r.Explanation, fmt.Sprintf(format, args...))
}

// known is nil for the zero value, which stands for a figure that the input does not give.
func known[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// ceil rounds up to a whole number, which stops short of overflow.
func ceil[T ~float64](x T) int { return int(min(units.Ceil(float64(x)), 1e15)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// neat drops the digits of a share that are floating point's and not the plan's.
func neat(share float64) float64 { return math.Round(share*1e4) / 1e4 }

// listed writes the first few names.
func listed(names []string) string { return words.Some(names, 5) }
