package acl

import (
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/server/auth"
)

const (
	allow, deny       = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny
	literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
)

var alice = Client{"User:alice", netip.MustParseAddr("10.1.2.3")}

// onTopic takes "a+" for the prefix a.
func onTopic(permission kmsg.ACLPermissionType, op Operation, name string) ACL {
	a := ACL{Pattern{Topic(name), literal}, alice.Principal, Wildcard, op, permission}
	if prefix, ok := strings.CutSuffix(name, "+"); ok {
		a.Name, a.Kind = prefix, prefixed
	}
	return a
}

func setOf(acls ...ACL) (s *Set) {
	for _, a := range acls {
		s = s.With(a)
	}
	return s
}

func TestAllowsAll(t *testing.T) {
	all := onTopic(allow, Read, Wildcard)
	for name, c := range map[string]struct {
		set             *Set
		uncovered, want bool
	}{
		"no ACL":                     {nil, false, false},
		"no ACL, uncovered is open":  {nil, true, true},
		"an ACL that has gone":       {setOf(all).Without(all), true, true},
		"an ACL, uncovered is open":  {setOf(onTopic(allow, Describe, "a")), true, false},
		"a prefix":                   {setOf(onTopic(allow, Describe, "a+")), false, false},
		"the wildcard":               {setOf(all), false, true},
		"the wildcard, but one":      {setOf(all, onTopic(deny, Describe, "a")), false, false},
		"a denial of something else": {setOf(all, onTopic(deny, Write, "a")), false, true},
	} {
		policy := Policy{AllowUncovered: c.uncovered}
		if got := policy.AllowsAll(c.set, alice, Describe, kmsg.ACLResourceTypeTopic); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestHosts(t *testing.T) {
	for _, c := range []struct {
		host, client string
		want         bool
	}{
		{"10.1.2.3", "10.1.2.3", true},
		{"10.1.2.3", "::ffff:10.1.2.3", true},
		{"10.1.2.3", "10.1.2.4", false},
		{"10.1.2.9/24", "10.1.2.0", true},
		{"10.1.2.0/24", "10.1.3.0", false},
		{"2001:db8:0:0:0:0:0:1", "2001:db8::1", true},
		{"fe80::/10", "fe80::1%eth0", true},
		{"::/0", "10.1.2.3", false},
		{"localhost", "127.0.0.1", false},
	} {
		a := onTopic(allow, Read, "a")
		a.Host = c.host
		if got := new(Policy).Allowed(setOf(a), Client{alice.Principal, netip.MustParseAddr(c.client)}, Topic("a")).Has(
			Read); got != c.want {
			t.Errorf("the host %s admits %s: got %v", c.host, c.client, got)
		}
	}
}

func TestAllowsSome(t *testing.T) {
	for _, c := range []struct {
		allowed, denied string
		want            bool
	}{
		{"a", "b", true}, {"a", "a", false}, {"ab", "a+", false}, {"a+", "a", true}, {"a+", "a+", false},
		{"ab+", "a+", false}, {"a+", "ab+", true}, {"*", "a+", true}, {"*", "*+", true}, {"*", "*", false},
		{"a+", "*", false},
	} {
		s := setOf(onTopic(allow, Write, c.allowed), onTopic(deny, All, c.denied), onTopic(allow, Read, "z"))
		if got := new(Policy).AllowsSome(s, alice, Write, kmsg.ACLResourceTypeTopic); got != c.want {
			t.Errorf("with %s allowed and %s denied: got %v", c.allowed, c.denied, got)
		}
	}
	open := Policy{AllowUncovered: true}
	if !open.AllowsSome(setOf(onTopic(deny, All, "a+")), alice, Write, kmsg.ACLResourceTypeTopic) ||
		open.AllowsSome(setOf(onTopic(allow, Read, "*")), alice, Write, kmsg.ACLResourceTypeTopic) {
		t.Error("there are uncovered topics unless an ACL has the wildcard")
	}
}

// byTheBook decides from a plain list.
func byTheBook(p Policy, acls []ACL, r Resource, op Operation) bool {
	implying := map[Operation][]Operation{Describe: {Read, Write, Delete, Alter}, DescribeConfigs: {AlterConfigs}}[op]
	var covered, allowed, denied bool
	for _, a := range acls {
		named := a.Kind == literal && (a.Name == r.Name || a.Name == "*") ||
			a.Kind == prefixed && strings.HasPrefix(r.Name, a.Name)
		if a.Type != r.Type || !named {
			continue
		}
		covered = true
		if a.Principal != "User:bob" && a.Host != "10.9.9.9" {
			named := a.Operation == op || a.Operation == All
			allowed = allowed || a.Permission == allow && (named || slices.Contains(implying, a.Operation))
			denied = denied || a.Permission == deny && named
		}
	}
	return p.SuperUsers[alice.Principal] || allowed && !denied || !covered && p.AllowUncovered
}

func TestSetAgreesWithAList(t *testing.T) {
	resources := rapid.Custom(func(t *rapid.T) Resource {
		return rapid.SampledFrom([]func(string) Resource{Topic, Topic, Group}).Draw(t, "type")(rapid.StringMatching(
			`[ab]{1,4}|\*a?`).Draw(t, "name"))
	})
	acls := rapid.Custom(func(t *rapid.T) ACL {
		return ACL{
			Pattern{
				resources.Draw(t, "resource"),
				rapid.SampledFrom([]kmsg.ACLResourcePatternType{literal, prefixed}).Draw(t, "kind"),
			},
			rapid.SampledFrom([]auth.Principal{alice.Principal, "User:bob", Everyone}).Draw(t, "principal"),
			rapid.SampledFrom([]string{"*", "10.1.2.3", "10.0.0.0/8", "10.9.9.9"}).Draw(t, "host"),
			Operation(rapid.IntRange(int(All), int(LastOperation)).Draw(t, "operation")),
			rapid.SampledFrom([]kmsg.ACLPermissionType{allow, deny}).Draw(t, "permission"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		added := rapid.SliceOfN(acls, 0, 40).Draw(t, "added")
		removed := rapid.IntRange(0, len(added)).Draw(t, "removed")
		before, held := setOf(added...), map[ACL]bool{}
		s := before
		for _, a := range added {
			held[a] = true
		}
		for _, a := range added[:removed] {
			s = s.Without(a)
			delete(held, a)
		}
		list := slices.Collect(maps.Keys(held))
		if !reflect.DeepEqual(s, setOf(list...)) || !reflect.DeepEqual(s, setOf(slices.Collect(s.All())...)) ||
			s.Len() != len(list) {
			t.Fatalf("the set has %v, want %v", slices.Collect(s.All()), list)
		}
		if !reflect.DeepEqual(before, setOf(added...)) {
			t.Fatal("a removal changed the earlier set")
		}
		for _, r := range rapid.SliceOfN(resources, 8, 8).Draw(t, "asked") {
			for _, p := range []Policy{
				{}, {AllowUncovered: true}, {SuperUsers: map[auth.Principal]bool{alice.Principal: true}},
			} {
				for op := Read; op <= LastOperation; op++ {
					if got := p.Allowed(s, alice, r).Has(op); got != byTheBook(p, list, r, op) {
						t.Fatalf("%v on %v with %+v: got %v", op, r, p, got)
					}
				}
			}
		}
	})
}

// crowd has ten ACLs for each of many tenants, and for alice.
func crowd(tenants int) *Set {
	s := setOf(onTopic(allow, Write, "tenant-7.+"), onTopic(deny, Write, "tenant-7.audit"))
	for i := range tenants * 10 {
		a := onTopic(allow, Read, fmt.Sprintf("tenant-%d.%d+", i/10, i%10))
		a.Principal = auth.User(fmt.Sprint("tenant-", i/10))
		s = s.With(a)
	}
	return s
}

func TestDecisionsAllocateNothing(t *testing.T) {
	s, p := crowd(20), Policy{AllowUncovered: true}
	allocations := testing.AllocsPerRun(10, func() {
		if !p.Allowed(s, alice, Topic("tenant-7.orders")).Has(Write) || p.Allowed(s, alice, Topic("tenant-8.1")) != 0 ||
			!new(Policy).AllowsSome(s, alice, Write, kmsg.ACLResourceTypeTopic) {
			t.Error("a decision is wrong")
		}
	})
	if allocations > 0 {
		t.Errorf("got %v allocations", allocations)
	}
}

func BenchmarkAllowed(b *testing.B) {
	for _, tenants := range []int{1, 10_000} {
		s, p := crowd(tenants), Policy{}
		b.Run(fmt.Sprint(s.Len(), " ACLs"), func(b *testing.B) {
			for b.Loop() {
				p.Allowed(s, alice, Topic("tenant-7.orders"))
			}
		})
	}
}
