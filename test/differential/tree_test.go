package differential

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
)

// node is a normalised reply or a part of one: a leaf's text, or named children.
type node struct {
	text     string
	names    []string // of the children, in order
	children map[string]*node
}

func leaf(text string) *node { return &node{text: text} }

func branch() *node { return &node{children: map[string]*node{}} }

// add adds a child, numbering it if the name is taken.
func (n *node) add(name string, child *node) {
	unique := name
	for i := 2; n.children[unique] != nil; i++ {
		unique = fmt.Sprintf("%s#%d", name, i)
	}
	n.names, n.children[unique] = append(n.names, unique), child
}

func (n *node) String() string {
	switch {
	case n == nil:
		return "absent"
	case n.children == nil:
		return n.text
	}
	parts := make([]string, len(n.names))
	for i, name := range n.names {
		parts[i] = strings.TrimPrefix(name, ".") + "=" + n.children[name].String()
	}
	return "{" + strings.Join(parts, " ") + "}"
}

type difference struct {
	path           string
	kafka, partita *node
}

// String is the form that failures print and that known differences are matched against.
func (d difference) String() string {
	return fmt.Sprintf("%s: Kafka %.400s, Partita %.400s", d.path, d.kafka, d.partita)
}

// differences yields the outermost places where two trees differ.
func differences(path string, kafka, partita *node) iter.Seq[difference] {
	return func(yield func(difference) bool) {
		if kafka == nil || partita == nil || kafka.children == nil || partita.children == nil {
			if kafka.String() != partita.String() {
				yield(difference{path, kafka, partita})
			}
			return
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(kafka.names, partita.names)))) {
			for d := range differences(path+name, kafka.children[name], partita.children[name]) {
				if !yield(d) {
					return
				}
			}
		}
	}
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"a", "a", true},
		{"a", "ab", false},
		{"a…", "ab", true},
		{"a…c", "abcbc", true},
		{"a…c", "abcb", false},
		{"…[b]…", "a[b]", true},
		{"b…", "ab", false},
	} {
		if got := matches(c.pattern, c.text); got != c.want {
			t.Errorf("matches(%q, %q) = %v", c.pattern, c.text, got)
		}
	}
}
