package acl

import (
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/server/auth"
)

// Client is who asks, and from where.
type Client struct {
	Principal auth.Principal
	Addr      netip.Addr // if it is not valid, only ACLs for every host apply
}

// Policy is what decides beside the ACLs.
type Policy struct {
	SuperUsers map[auth.Principal]bool // may do everything, whatever the ACLs deny
	// AllowUncovered opens a resource to everyone as long as no ACL, for any principal, covers it.
	AllowUncovered bool
}

// Allowed returns all that a client may do to a resource.
func (p *Policy) Allowed(s *Set, c Client, r Resource) Operations {
	if p.SuperUsers[c.Principal] {
		return Everything
	}
	x := s.index(r.Type)
	v := x.viewOf(c)
	allowed, denied := v.decide(r.Name, true)
	if allowed|denied == 0 && p.AllowUncovered && !x.covers(r.Name) {
		return Everything
	}
	return allowed &^ denied
}

// AllowsSome reports whether there could be a resource of a type to which a
// client may do something. It costs at most one decision for each of that client's ACLs.
func (p *Policy) AllowsSome(s *Set, c Client, op Operation, t kmsg.ACLResourceType) bool {
	x := s.index(t)
	if p.SuperUsers[c.Principal] || p.AllowUncovered && !x.coversAll() {
		return true
	}
	v := x.viewOf(c)
	futile := func(rules *[]rule) bool {
		for i := range *rules {
			if r := &(*rules)[i]; r.Permission == kmsg.ACLPermissionTypeAllow && r.decides.Has(op) &&
				r.admits(v.addr) && !v.overrules(r, op) {
				return false
			}
		}
		return true
	}
	return !v.own.each(futile) || !v.everyone.each(futile)
}

// AllowsAll reports whether a client may do something to every resource of a type that there could be.
func (p *Policy) AllowsAll(s *Set, c Client, op Operation, t kmsg.ACLResourceType) bool {
	x := s.index(t)
	if p.SuperUsers[c.Principal] || p.AllowUncovered && x.covered.each(func(*coverage) bool { return false }) {
		return true
	}
	v := x.viewOf(c)
	harmless := func(rules *[]rule) bool {
		return !slices.ContainsFunc(*rules, func(r rule) bool {
			return r.Permission == kmsg.ACLPermissionTypeDeny && r.decides.Has(op) && r.admits(v.addr)
		})
	}
	allowed, _ := v.decide("", false)
	return allowed.Has(op) && v.own.each(harmless) && v.everyone.each(harmless)
}

// view is the rules that name one client's principal, for one type of resource.
type view struct {
	own, everyone *trie[[]rule]
	addr          netip.Addr
}

func (x index) viewOf(c Client) view {
	return view{x.rules.get(string(c.Principal)), x.rules.get(string(Everyone)), plain(c.Addr)}
}

// decide adds up the rules that cover a name. Unless it is complete, it stands for all names that start with it.
func (v view) decide(name string, complete bool) (allowed, denied Operations) {
	add := func(rules *[]rule, literal, prefixed bool) {
		for i := range *rules {
			r := &(*rules)[i]
			switch isPrefix := r.Kind == kmsg.ACLResourcePatternTypePrefixed; {
			case isPrefix && !prefixed, !isPrefix && !literal, !r.admits(v.addr):
			case r.Permission == kmsg.ACLPermissionTypeDeny:
				denied |= r.decides
			default:
				allowed |= r.decides
			}
		}
	}
	for _, names := range [...]*trie[[]rule]{v.own, v.everyone} {
		names.along(name, func(rules *[]rule, whole bool) { add(rules, whole && complete, true) })
		if rules := names.get(Wildcard); rules != nil {
			add(rules, true, false)
		}
	}
	return allowed, denied
}

// overrules reports whether one denial covers every resource that a rule does.
func (v view) overrules(r *rule, op Operation) bool {
	name, literal := r.Name, r.Kind == kmsg.ACLResourcePatternTypeLiteral
	if literal && name == Wildcard {
		name, literal = "", false
	}
	_, denied := v.decide(name, literal)
	return denied.Has(op)
}

func (r *rule) admits(addr netip.Addr) bool { return r.Host == Wildcard || r.addresses.Contains(addr) }

func (x index) covers(name string) bool {
	covered := x.coversAll()
	x.covered.along(name, func(count *coverage, whole bool) { covered = covered || whole || count.prefixed > 0 })
	return covered
}

func (x index) coversAll() bool {
	count := x.covered.get(Wildcard)
	return count != nil && count.literal > 0
}

// HasAdministrator reports whether some client may change the ACLs.
func (p *Policy) HasAdministrator(s *Set) bool {
	if len(p.SuperUsers) > 0 || p.Allowed(s, Client{}, Cluster).Has(Alter) {
		return true
	}
	onCluster := Any
	onCluster.Type = Cluster.Type
	for a := range s.Matching(onCluster) {
		if p.Allowed(s, Client{a.Principal, rangeOf(a.Host).Addr()}, Cluster).Has(Alter) {
			return true
		}
	}
	return false
}
