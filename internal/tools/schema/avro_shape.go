package schema

import (
	"encoding/binary"
	"encoding/json"
)

// shape is what an Avro type takes on the wire.
//
// A payload is measured by it before the library sees it. That allocates for as many items as each array announces,
// so nested arrays that are never filled would take thousands of times their size.
type shape struct {
	kind  string
	size  int64    // of one that always has the same
	inner []*shape // fields, branches, or the one type of the items
}

var primitiveShapes = map[string]*shape{
	"null": {kind: "fixed"}, "boolean": {kind: "fixed", size: 1},
	"float": {kind: "fixed", size: 4}, "double": {kind: "fixed", size: 8},
	"int": {kind: "long"}, "long": {kind: "long"}, "string": {kind: "bytes"}, "bytes": {kind: "bytes"},
}

// parseShape takes a schema's canonical form, in which every name is a full one.
func parseShape(canonical []byte) (*shape, error) {
	var tree any
	if err := json.Unmarshal(canonical, &tree); err != nil {
		return nil, err
	}
	return shapeOf(tree, map[string]*shape{}), nil
}

func shapeOf(tree any, named map[string]*shape) *shape {
	switch node := tree.(type) {
	case string:
		if primitive := primitiveShapes[node]; primitive != nil {
			return primitive
		}
		return named[node]
	case []any:
		union := &shape{kind: "union"}
		for _, branch := range node {
			union.inner = append(union.inner, shapeOf(branch, named))
		}
		return union
	}
	node, _ := tree.(map[string]any)
	s := &shape{}
	s.kind, _ = node["type"].(string)
	if name, ok := node["name"].(string); ok {
		named[name] = s
	}
	switch s.kind {
	case "enum":
		s.kind = "long"
	case "fixed":
		size, _ := node["size"].(float64)
		s.size = int64(size)
	case "array":
		s.inner = []*shape{shapeOf(node["items"], named)}
	case "map":
		s.inner = []*shape{shapeOf(node["values"], named)}
	default:
		fields, _ := node["fields"].([]any)
		for _, field := range fields {
			s.inner = append(s.inner, shapeOf(field.(map[string]any)["type"], named))
		}
	}
	return s
}

// gauge passes over one payload. Once it has an error, it reads zeros.
type gauge struct {
	rest  []byte
	spent budget
	err   error
}

func (g *gauge) long() int64 {
	value, n := binary.Varint(g.rest)
	if g.expect(n > 0) {
		g.rest = g.rest[n:]
		return value
	}
	return 0
}

func (g *gauge) skip(bytes int64) {
	if g.expect(bytes >= 0 && bytes <= int64(len(g.rest))) {
		g.rest = g.rest[bytes:]
	}
}

// expect reports whether all is well so far.
func (g *gauge) expect(fits bool) bool {
	if !fits && g.err == nil {
		g.err = errMismatch
	}
	return g.err == nil
}

func (g *gauge) value(s *shape, depth int) {
	if s.kind == "union" {
		if branch := g.long(); g.expect(branch >= 0 && branch < int64(len(s.inner))) {
			g.value(s.inner[branch], depth)
		}
		return
	}
	if g.err != nil {
		return
	}
	g.err = g.spent.spend(1, 0)
	if depth > maxDepth {
		g.err = errTooDeep
	}
	switch s.kind {
	case "fixed":
		g.skip(s.size)
	case "long":
		g.long()
	case "bytes":
		g.skip(g.long())
	case "array", "map":
		g.blocks(s, depth)
	default:
		for _, field := range s.inner {
			g.value(field, depth+1)
		}
	}
}

func (g *gauge) blocks(s *shape, depth int) {
	for count := g.long(); count != 0; count = g.long() {
		if count < 0 { // the block's size follows, and may lie
			count = -count
			g.long()
		}
		for ; count != 0 && g.err == nil; count-- {
			if s.kind == "map" {
				g.skip(g.long())
			}
			g.value(s.inner[0], depth+1)
		}
	}
}
