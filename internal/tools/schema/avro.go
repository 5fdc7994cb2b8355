package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/avro"
)

// avroDecoder has the library hand it each value with its type, from the inside out. It thus knows which branch
// of a union was written, and can stop a record that grows too large.
type avroDecoder struct {
	schema     *avro.Schema
	shape      *shape
	plainBytes bool // Confluent's serializers write such a payload without its length

	mu    sync.Mutex // the library's callback has no argument for the state of one call
	spent budget
}

// rendered is a value as JSON.
type rendered struct{ text []byte }

// avroTypes are named one by one, which makes the library hand over logical types as they were written.
var avroTypes = []string{
	"null", "boolean", "int", "long", "float", "double", "string", "bytes", "fixed", "enum", "array", "map", "record",
}

func newAvroDecoder(sources []source) (decoder, error) {
	d := &avroDecoder{}
	// Producers register names that the specification forbids, such as those with a dash.
	options := []avro.SchemaOpt{avro.WithLaxNames(func(string) error { return nil })}
	for _, name := range avroTypes {
		options = append(options, avro.CustomType{AvroType: name, Decode: d.render})
	}
	var known avro.SchemaCache
	for _, s := range sources {
		var tree any
		err := json.Unmarshal([]byte(s.text), &tree)
		if err != nil {
			return nil, err
		}
		if err := prepareRecords(tree); err != nil {
			return nil, err
		}
		d.schema, err = known.Parse(string(appendJSON(nil, tree)), options...)
		if err != nil {
			return nil, err
		}
	}
	root := d.schema.Root()
	d.plainBytes = root.Type == "bytes" && root.LogicalType == ""
	var err error
	d.shape, err = parseShape(d.schema.Canonical())
	return d, err
}

// fieldOrder is a property of our own, since the library's callback sees a record's properties but not its fields.
const fieldOrder = "partita.fields"

// prepareRecords notes the order of each record's fields. It drops their defaults, which play no part in
// reading with the writer's schema, and which registries accept even if they do not fit the field.
func prepareRecords(tree any) (err error) {
	switch node := tree.(type) {
	case []any:
		for _, item := range node {
			err = cmp.Or(err, prepareRecords(item))
		}
	case map[string]any:
		for _, inner := range []string{"type", "items", "values", "fields"} {
			err = cmp.Or(err, prepareRecords(node[inner]))
		}
		name, _ := node["name"].(string)
		if namespace, _ := node["namespace"].(string); len(namespace)+len(name) > maxNameBytes {
			return errLongName
		}
		fields, _ := node["fields"].([]any)
		names := make([]any, len(fields))
		for i, item := range fields {
			field, _ := item.(map[string]any)
			names[i] = field["name"]
			delete(field, "default")
		}
		if fields != nil {
			node[fieldOrder] = names
		}
	}
	return err
}

func (d *avroDecoder) decode(payload []byte, _ bool) ([]byte, error) {
	if d.plainBytes {
		return appendAvroScalar(nil, payload), new(budget).spend(1, len(payload))
	}
	g := gauge{rest: payload}
	g.value(d.shape, 0)
	if g.err != nil {
		return nil, g.err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.spent = budget{}
	var value any
	rest, err := d.schema.Decode(payload, &value, avro.AliasInput())
	if errors.Is(err, errTooLarge) {
		return nil, errTooLarge
	}
	if err != nil || len(rest) > 0 {
		return nil, errMismatch
	}
	var whole rendered
	whole.add(value)
	return whole.text, nil
}

func (d *avroDecoder) render(value any, node *avro.SchemaNode) (any, error) {
	r := &rendered{}
	switch value := value.(type) {
	case []any:
		r.addArray(value)
	case map[string]any:
		r.addObject(value, namesInOrder(value, node))
	default:
		r.text = appendAvroScalar(nil, logical(value, node))
	}
	// Each level copies the text of those inside it, and is charged for that.
	return r, d.spent.spend(0, len(r.text))
}

// namesInOrder gives a record's fields as its schema has them, and a map's keys sorted.
func namesInOrder(members map[string]any, node *avro.SchemaNode) []string {
	if node.Type == "map" {
		return slices.Sorted(maps.Keys(members))
	}
	fields, _ := node.Props[fieldOrder].([]any)
	names := make([]string, len(fields))
	for i, name := range fields {
		names[i], _ = name.(string)
	}
	return names
}

func (r *rendered) add(value any) {
	if inner, ok := value.(*rendered); ok {
		r.text = append(r.text, inner.text...)
	} else {
		r.text = appendAvroScalar(r.text, value)
	}
}

func (r *rendered) addArray(items []any) {
	r.text = append(r.text, '[')
	for i, item := range items {
		if i > 0 {
			r.text = append(r.text, ',')
		}
		r.add(item)
	}
	r.text = append(r.text, ']')
}

func (r *rendered) addObject(members map[string]any, names []string) {
	r.text = append(r.text, '{')
	for i, name := range names {
		if i > 0 {
			r.text = append(r.text, ',')
		}
		r.text = append(appendJSON(r.text, name), ':')
		r.add(members[name])
	}
	r.text = append(r.text, '}')
}
