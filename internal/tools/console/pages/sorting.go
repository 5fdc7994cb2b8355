package pages

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

const risingSuffix = "-rising"

// sorting is the order that a visitor has chosen for a list. Its zero value is that of a list which offers no choice.
type sorting struct {
	list, parameter string
	query           url.Values
	// By is the key of a column, and empty for the list's own order. The highest come first, unless rising.
	By     string
	rising bool
}

// sorting reads a parameter of the visit. The list's name is that of its pager.
func (v *visit) sorting(list, parameter string) sorting {
	s := sorting{list: list, parameter: parameter, query: v.URL.Query()}
	s.By, s.rising = strings.CutSuffix(s.query.Get(parameter), risingSuffix)
	return s
}

// ranks gives, by the key of a column, a row's figure. One that is negative is unknown.
type ranks[T any] map[string]func(T) float64

// sortRows puts the rows whose figure is unknown last, in either direction. Any other key leaves the order as it is.
func sortRows[T any](s sorting, rows []T, by ranks[T]) {
	rank := by[s.By]
	if rank == nil {
		return
	}
	type ranked struct {
		figure float64
		place  int
	}
	order := make([]ranked, len(rows))
	for i, row := range rows {
		order[i] = ranked{rank(row), i}
	}
	slices.SortFunc(order, func(a, b ranked) int {
		if s.rising && a.figure >= 0 && b.figure >= 0 {
			return cmp.Or(cmp.Compare(a.figure, b.figure), a.place-b.place)
		}
		return cmp.Or(cmp.Compare(b.figure, a.figure), a.place-b.place)
	})
	unsorted := slices.Clone(rows)
	for i, r := range order {
		rows[i] = unsorted[r.place]
	}
}

// column is the head of one that a list may be sorted by.
type column struct {
	Label, Link string
	Order       string // a value of aria-sort, if the list is sorted by it
	Right       bool
}

// Column links to the list's first page in the order of a key, or in the reverse if it is in that order already.
func (s sorting) Column(key, label string) column {
	c := column{Label: label}
	if s.list == "" {
		return c
	}
	query := url.Values{}
	for name, values := range s.query {
		if name != s.list && name != s.parameter {
			query[name] = values
		}
	}
	switch {
	case key == "":
	case key != s.By:
		query.Set(s.parameter, key)
	case s.rising:
		query.Set(s.parameter, key)
		c.Order = "ascending"
	default:
		query.Set(s.parameter, key+risingSuffix)
		c.Order = "descending"
	}
	c.Link = "?" + query.Encode() + "#" + s.list
	return c
}

// Figure is Column for one whose cells stand at the right.
func (s sorting) Figure(key, label string) column {
	c := s.Column(key, label)
	c.Right = true
	return c
}

// nameFilter narrows a list down by name, and keeps its order.
type nameFilter struct{ Text, Sort string }

func (v *visit) nameFilter() nameFilter {
	return nameFilter{v.FormValue("search"), v.FormValue("sort")}
}

func (f nameFilter) matches(name string) bool {
	return strings.Contains(strings.ToLower(name), strings.ToLower(strings.TrimSpace(f.Text)))
}
