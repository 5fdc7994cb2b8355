// Package quota limits the rate at which clients produce and fetch, as Kafka does: on each node
// apart, by user and client id.
package quota

import (
	"cmp"
	"iter"
	"strings"

	"github.com/benbjohnson/immutable"
)

// Scope says whom one part of an entity covers. It is stored.
type Scope uint8

const (
	Absent  Scope = iota // all, together
	Default              // each one that has no entity of its own, apart
	Named
)

// Part is the user or the client id of an entity.
type Part struct {
	Scope Scope
	Name  string // empty unless Named
}

// Entity is whom a quota is for.
type Entity struct{ User, Client Part }

// Types are Kafka's names for the parts of an entity.
var Types = [...]string{"user", "client-id"}

// Part returns nil for a type that is not among Types.
func (e *Entity) Part(kind string) *Part {
	switch kind {
	case Types[0]:
		return &e.User
	case Types[1]:
		return &e.Client
	default:
		return nil
	}
}

func (e *Entity) String() string {
	var parts []string
	for _, kind := range Types {
		if part := e.Part(kind); part.Scope != Absent {
			parts = append(parts, kind+"="+cmp.Or(part.Name, "<default>"))
		}
	}
	return strings.Join(parts, ", ")
}

// Direction indexes Rates.
type Direction uint8

const (
	Produce Direction = iota
	Fetch
)

// Keys are Kafka's names for the rates.
var Keys = [...]string{Produce: "producer_byte_rate", Fetch: "consumer_byte_rate"}

// Rates are in bytes a second. One that is 0 is not set.
type Rates [len(Keys)]int64

// Table is every quota. It never changes, and the zero value has none.
type Table struct {
	rates *immutable.SortedMap[Entity, Rates] // nil if empty
}

type byEntity struct{}

func (byEntity) Compare(a, b Entity) int {
	return cmp.Or(cmp.Compare(a.User.Scope, b.User.Scope), cmp.Compare(a.User.Name, b.User.Name),
		cmp.Compare(a.Client.Scope, b.Client.Scope), cmp.Compare(a.Client.Name, b.Client.Name))
}

// Len returns the number of entities.
func (t Table) Len() int {
	if t.rates == nil {
		return 0
	}
	return t.rates.Len()
}

// Of returns what is set for exactly this entity.
func (t Table) Of(e Entity) (rates Rates) {
	if t.rates != nil {
		rates, _ = t.rates.Get(e)
	}
	return rates
}

// With replaces an entity's rates. With none it removes the entity.
func (t Table) With(e Entity, rates Rates) Table {
	if t.rates == nil {
		t.rates = immutable.NewSortedMap[Entity, Rates](byEntity{})
	}
	if rates != (Rates{}) {
		return Table{t.rates.Set(e, rates)}
	}
	t.rates = t.rates.Delete(e)
	if t.rates.Len() == 0 {
		return Table{}
	}
	return t
}

// All visits the entities in a fixed order.
func (t Table) All() iter.Seq2[Entity, Rates] {
	return func(yield func(Entity, Rates) bool) {
		if t.rates == nil {
			return
		}
		for cursor := t.rates.Iterator(); !cursor.Done(); {
			if e, rates, _ := cursor.Next(); !yield(e, rates) {
				return
			}
		}
	}
}

// Quota is the limit that applies to a client.
type Quota struct {
	Rate      int64
	direction Direction
	entity    Entity
	// The clients with the same of these share it.
	user, client string
}

// Find returns the most specific quota that covers a client. The user counts before the client id.
func (t Table) Find(user, client string, d Direction) (q Quota, found bool) {
	if t.rates == nil {
		return q, false
	}
	for _, u := range [...]Part{{Named, user}, {Scope: Default}, {}} {
		for _, c := range [...]Part{{Named, client}, {Scope: Default}, {}} {
			if rate := t.Of(Entity{u, c})[d]; rate > 0 {
				return Quota{rate, d, Entity{u, c}, u.tellsApart(user), c.tellsApart(client)}, true
			}
		}
	}
	return q, false
}

func (p Part) tellsApart(name string) string {
	if p.Scope == Absent {
		return ""
	}
	return name
}
