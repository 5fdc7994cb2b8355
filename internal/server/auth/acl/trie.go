package acl

import (
	"cmp"
	"slices"
	"strings"
)

// trie maps strings to pointers, and finds the keys that are prefixes of a name
// in one descent. It never changes, nil is empty, and equal contents have equal shapes.
type trie[V any] struct {
	label    string // what this node adds to its parent's key
	value    *V
	children []*trie[V] // by the first byte of their labels
}

func (t *trie[V]) search(first byte) (int, bool) {
	return slices.BinarySearchFunc(t.children, first, func(child *trie[V], first byte) int {
		return cmp.Compare(child.label[0], first)
	})
}

// along visits the value of each key that name starts with, and says whether that key is all of name.
func (t *trie[V]) along(name string, visit func(value *V, whole bool)) {
	for t != nil && strings.HasPrefix(name, t.label) {
		name = name[len(t.label):]
		if t.value != nil {
			visit(t.value, name == "")
		}
		if name == "" {
			return
		}
		at, found := t.search(name[0])
		if !found {
			return
		}
		t = t.children[at]
	}
}

func (t *trie[V]) get(key string) (found *V) {
	t.along(key, func(value *V, whole bool) {
		if whole {
			found = value
		}
	})
	return found
}

// each visits the values in the order of their keys, and reports whether visit always asked for more.
func (t *trie[V]) each(visit func(*V) bool) bool {
	if t == nil {
		return true
	}
	if t.value != nil && !visit(t.value) {
		return false
	}
	for _, child := range t.children {
		if !child.each(visit) {
			return false
		}
	}
	return true
}

// with returns the trie in which key has that value, or with nil has none.
func (t *trie[V]) with(key string, value *V) *trie[V] {
	next := trie[V]{label: key}
	if t != nil {
		next = t.splitFor(key)
	}
	rest := key[len(next.label):]
	if rest == "" {
		next.value = value
		return next.pruned()
	}
	at, found := next.search(rest[0])
	var child *trie[V]
	after := next.children[at:]
	if found {
		child, after = after[0], after[1:]
	}
	child = child.with(rest, value)
	if child == nil {
		next.children = slices.Concat(next.children[:at], after)
	} else {
		next.children = slices.Concat(next.children[:at], []*trie[V]{child}, after)
	}
	return next.pruned()
}

// splitFor returns a node with the same contents, and a label that key starts with.
func (t *trie[V]) splitFor(key string) trie[V] {
	shared := 0
	for shared < min(len(key), len(t.label)) && key[shared] == t.label[shared] {
		shared++
	}
	if shared == len(t.label) {
		return *t
	}
	return trie[V]{label: t.label[:shared], children: []*trie[V]{{t.label[shared:], t.value, t.children}}}
}

// pruned does away with a node that neither holds a value nor forks.
func (t *trie[V]) pruned() *trie[V] {
	switch {
	case t.value != nil || len(t.children) > 1:
		return t
	case len(t.children) == 0:
		return nil
	default:
		only := t.children[0]
		return &trie[V]{t.label + only.label, only.value, only.children}
	}
}
