package shape

import (
	"bytes"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Of learns a layout from kmsg, which publishes none. Its types have the fields in
// the order of the wire, and changing one shows whether this version encodes it, and whether as a tag.
func Of(key kmsg.Key, version int16) *Shape {
	req := key.Request()
	req.SetVersion(version)
	return &Shape{root: learner{req}.structure(reflect.ValueOf(req).Elem()), flexible: req.IsFlexible()}
}

type learner struct{ req kmsg.Request }

func (l learner) structure(v reflect.Value) node {
	n := node{kind: structure}
	for field, value := range v.Fields() {
		if field.Name == "UnknownTags" || field.Name == "Version" && v.Addr().Interface() == l.req {
			continue
		}
		if part, present := l.field(value); present {
			n.parts = append(n.parts, part)
		}
	}
	return n
}

// field reports false for one that this version lacks, or has as a tag.
func (l learner) field(v reflect.Value) (n node, present bool) {
	if v.Kind() == reflect.Struct {
		n = l.structure(v)
		return n, len(n.parts) > 0
	}
	before, was := l.req.AppendTo(nil), reflect.ValueOf(v.Interface())
	defer v.Set(was)
	growth := 0 // that the change makes, unless it also adds a tag
	switch t := v.Type(); {
	case t.Kind() == reflect.String:
		v.SetString(v.String() + "x")
		n.kind, growth = text, 1
	case t == reflect.TypeFor[*string]():
		v.Set(reflect.ValueOf(new("x")))
		n.kind, growth = text, 1
	case t == reflect.TypeFor[[]byte]():
		v.SetBytes([]byte{1})
		n.kind, growth = blob, 1
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		n = l.structure(withDefaults(v.Elem()))
		n.kind = optional
		return n, len(n.parts) > 0
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		element, present := l.field(withDefaults(v.Index(0)))
		return node{kind: list, parts: []node{element}}, present
	default:
		n.bytes = int(t.Size())
		change(v)
	}
	after := l.req.AppendTo(nil)
	return n, !bytes.Equal(before, after) && len(after)-len(before) == growth
}

func withDefaults(v reflect.Value) reflect.Value {
	if defaults, ok := reflect.TypeAssert[interface{ Default() }](v.Addr()); ok {
		defaults.Default()
	}
	return v
}

// change alters a value of a fixed size.
func change(v reflect.Value) {
	switch {
	case v.CanInt():
		v.SetInt(v.Int() ^ 1)
	case v.CanUint():
		v.SetUint(v.Uint() ^ 1)
	case v.CanFloat():
		v.SetFloat(v.Float() + 1)
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	default:
		change(v.Index(0))
	}
}
