package acl

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Set is some ACLs. It never changes, and nil is empty.
type Set struct {
	byType [lastType + 1]index
	size   int
}

// index holds the ACLs of one type of resource.
type index struct {
	rules   *trie[trie[[]rule]] // by principal, then by name
	covered *trie[coverage]     // by name, whoever the principal is
}

// coverage counts the ACLs that have one name.
type coverage struct{ literal, prefixed int }

// rule is an ACL, made ready for decisions.
type rule struct {
	ACL
	addresses netip.Prefix
	decides   Operations
}

func (s *Set) index(t kmsg.ACLResourceType) index {
	if s == nil || t < 0 || t > lastType {
		return index{}
	}
	return s.byType[t]
}

// Len returns the number of ACLs.
func (s *Set) Len() int {
	if s == nil {
		return 0
	}
	return s.size
}

// peers returns the rules with an ACL's principal and resource, and its place among them.
func (s *Set) peers(a ACL) (rules []rule, at int, found bool) {
	if held := s.index(a.Type).rules.get(string(a.Principal)).get(a.Name); held != nil {
		rules = *held
	}
	at, found = slices.BinarySearchFunc(rules, a, func(r rule, a ACL) int {
		return cmp.Or(cmp.Compare(r.Kind, a.Kind), cmp.Compare(r.Host, a.Host), cmp.Compare(r.Operation, a.Operation),
			cmp.Compare(r.Permission, a.Permission))
	})
	return rules, at, found
}

// Find reports whether an ACL is in the set, and how many have its principal and its resource's type and name.
func (s *Set) Find(a ACL) (found bool, alike int) {
	rules, _, found := s.peers(a)
	return found, len(rules)
}

// With returns the set that also has an ACL, which must have passed Check.
func (s *Set) With(a ACL) *Set {
	rules, at, found := s.peers(a)
	if found {
		return s
	}
	return s.changed(a, +1, slices.Concat(rules[:at], []rule{{a, rangeOf(a.Host), a.operations()}}, rules[at:]))
}

// Without returns the set that lacks an ACL.
func (s *Set) Without(a ACL) *Set {
	rules, at, found := s.peers(a)
	if !found {
		return s
	}
	return s.changed(a, -1, slices.Concat(rules[:at], rules[at+1:]))
}

// changed returns the set in which an ACL has come or gone, which left those rules as its peers.
func (s *Set) changed(a ACL, by int, rules []rule) *Set {
	next := *cmp.Or(s, &Set{})
	next.size += by
	if next.size == 0 {
		return nil
	}
	x := &next.byType[a.Type]
	names := x.rules.get(string(a.Principal)).with(a.Name, pointerIf(len(rules) > 0, rules))
	x.rules = x.rules.with(string(a.Principal), names)

	count := *cmp.Or(x.covered.get(a.Name), &coverage{})
	if a.Kind == kmsg.ACLResourcePatternTypePrefixed {
		count.prefixed += by
	} else {
		count.literal += by
	}
	x.covered = x.covered.with(a.Name, pointerIf(count != coverage{}, count))
	return &next
}

func pointerIf[V any](wanted bool, value V) *V {
	if !wanted {
		return nil
	}
	return &value
}

// All visits every ACL, in an order that depends only on what the set holds.
func (s *Set) All() iter.Seq[ACL] { return s.Matching(Any) }

// Matching visits the ACLs that a filter selects.
func (s *Set) Matching(f Filter) iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		visit := func(names *trie[[]rule]) bool {
			return names.each(func(rules *[]rule) bool {
				return !slices.ContainsFunc(*rules, func(r rule) bool { return f.Matches(r.ACL) && !yield(r.ACL) })
			})
		}
		for t := range lastType + 1 {
			more := true
			switch rules := s.index(t).rules; {
			case f.Type != kmsg.ACLResourceTypeAny && f.Type != t:
			case f.Principal != nil:
				more = visit(rules.get(*f.Principal))
			default:
				more = rules.each(visit)
			}
			if !more {
				return
			}
		}
	}
}
