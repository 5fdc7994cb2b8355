// Package shape measures a request before it is decoded.
//
// kmsg allocates what a request's counts say, and a map for each structure with
// an unknown tag, which comes to as much as 96 times the frame. A walk over the
// bytes that allocates nothing tells how much it will be, and refuses forged counts.
package shape

import "github.com/twmb/franz-go/pkg/kbin"

type kind uint8

const (
	fixed kind = iota
	text
	blob
	list
	structure
	optional // a structure behind a byte that says whether it is there
)

// node is a value on the wire.
type node struct {
	kind  kind
	bytes int    // if fixed
	parts []node // a list's element, or a structure's fields
}

// Shape is the layout of one version of a request's body.
type Shape struct {
	root     node
	flexible bool
}

// Size is what a body holds.
type Size struct {
	Entries int // structures and strings in lists
	Numbers int // in lists
	Tags    int
	// TagBytes may hide further tags, where kmsg knows the tag.
	TagBytes int
}

// Measure returns false if the body ends early.
func (s *Shape) Measure(body []byte) (Size, bool) {
	w := walk{in: kbin.Reader{Src: body}, flexible: s.flexible}
	w.over(&s.root)
	return w.Size, w.in.Ok()
}

type walk struct {
	Size
	in       kbin.Reader
	flexible bool
}

func (w *walk) over(n *node) {
	switch n.kind {
	case fixed:
		w.in.Span(n.bytes)
	case text, blob:
		w.in.Span(w.length(n.kind))
	case list:
		count, element := w.length(list), &n.parts[0]
		if element.kind == fixed {
			w.in.Span(count * element.bytes)
			w.Numbers += count
			return
		}
		for ; count > 0 && w.in.Ok(); count-- {
			w.Entries++
			w.over(element)
		}
	case optional, structure:
		if n.kind == optional && w.in.Int8() == -1 {
			return
		}
		for i := range n.parts {
			w.over(&n.parts[i])
		}
		w.tags()
	}
}

// length counts null as empty.
func (w *walk) length(of kind) int {
	switch {
	case w.flexible:
		return max(int(w.in.Uvarint())-1, 0)
	case of == text:
		return max(int(w.in.Int16()), 0)
	default:
		return max(int(w.in.Int32()), 0)
	}
}

func (w *walk) tags() {
	if !w.flexible {
		return
	}
	for count := w.in.Uvarint(); count > 0 && w.in.Ok(); count-- {
		w.in.Uvarint()
		w.Tags++
		w.TagBytes += len(w.in.Span(int(w.in.Uvarint())))
	}
}
