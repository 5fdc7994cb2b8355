//go:build linux

package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
)

// kind is a way to hurt a cluster. Its inject returns, with a description, once
// the fault has been seen to bite and has been ended.
type kind struct {
	name   string
	inject func(*run) string
}

var kinds = []kind{
	{"kill", func(r *run) string { return r.kill(r.anyNode()) }},
	{"kill-controller", func(r *run) string { return r.kill(r.controller()) }},
	{"kill-two", (*run).killTwo},
	{"kill-all", (*run).killAll},
	{"kill-under-topic-changes", (*run).killUnderTopicChanges},
	{"sigterm", (*run).terminate},
	{"pause", (*run).pause},
	{"cut-node", func(r *run) string { return r.cutNode(bothWays) }},
	{"cut-node-inbound", func(r *run) string { return r.cutNode(inbound) }},
	{"cut-node-outbound", func(r *run) string { return r.cutNode(outbound) }},
	{"cut-pair", func(r *run) string { return r.cutPair(bothWays) }},
	{"cut-pair-one-way", func(r *run) string { return r.cutPair(pick(r, []way{inbound, outbound})) }},
	{"reject-node", (*run).rejectNode},
	{"hang-disk", (*run).hangDisk},
	{"read-only-disk", (*run).readOnlyDisk},
	{"wipe-disk", (*run).wipeDisk},
	{"empty-directory", (*run).emptyDirectory},
	{"empty-directory-of-only-copy", (*run).emptyDirectoryOfOnlyCopy},
	{"flip-bit", (*run).flipBit},
	{"reassign", func(r *run) string { return r.reassign(func() string { return "" }) }},
	{"reassign-and-kill", func(r *run) string { return r.reassign(r.killAny) }},
}

// fault is one step of a schedule.
type fault struct {
	kind
	number int
	random *rand.Rand // for its choices
	// lasting means that it must not end until the nodes that it spares have taken over.
	lasting bool
}

// schedule goes through the kinds that match a pattern again and again, each time in a new order.
func schedule(all []kind, seed uint64, count int, pattern string) ([]fault, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-kinds: %w", err)
	}
	round := slices.DeleteFunc(slices.Clone(all), func(k kind) bool { return !wanted.MatchString(k.name) })
	if len(round) == 0 {
		return nil, fmt.Errorf("no kind of fault matches %q", pattern)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	faults := make([]fault, cmp.Or(count, len(round)))
	for i := range faults {
		if i%len(round) == 0 {
			random.Shuffle(len(round), func(a, b int) { round[a], round[b] = round[b], round[a] })
		}
		faults[i] = fault{
			round[i%len(round)], i + 1, rand.New(rand.NewPCG(seed, uint64(i+1))), i < len(round) || random.IntN(3) == 0,
		}
	}
	return faults, nil
}

func pick[T any](r *run, choices []T) T { return choices[r.fault.random.IntN(len(choices))] }
