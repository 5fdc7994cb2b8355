package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// The limits of one schema with all that it refers to.
const (
	maxReferences  = 200
	maxSchemaBytes = maxReplyBytes
	loadTimeout    = 30 * time.Second
)

// source is the text of a schema, under the name by which others import it.
type source struct{ name, text string }

// loaded is what came of asking for a schema.
type loaded struct {
	format  string
	decoder decoder // nil if there is an error
	bytes   int     // of its sources
	err     error
}

func load(ctx context.Context, c *client, id int32) loaded {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	root, err := c.get(ctx, fmt.Sprintf("/schemas/ids/%d", id))
	if err != nil {
		return loaded{err: aboutSchema(id, err)}
	}
	format := strings.ToLower(cmp.Or(root.Type, Avro))
	switch format {
	case JSON:
		return loaded{format: format, decoder: jsonDecoder{}}
	case Avro, Protobuf:
	default:
		return loaded{err: fmt.Errorf("schema %d is not Avro, Protobuf or JSON Schema", id)}
	}
	g := gathering{client: c, seen: map[reference]bool{}}
	if err := g.add(ctx, fmt.Sprintf("schema-%d", id), root); err != nil {
		return loaded{format: format, err: aboutSchema(id, err)}
	}
	result := loaded{format: format, bytes: g.bytes}
	result.decoder, err = compile(ctx, format, g.sources)
	if err != nil {
		result.err = fmt.Errorf("schema %d is not valid %s: %.300q", id, formatNames[format], err.Error())
	}
	return result
}

// compile keeps a schema from ending the process: it runs on a goroutine of its own, which nobody else guards.
func compile(ctx context.Context, format string, sources []source) (compiled decoder, err error) {
	defer func() {
		if recover() != nil {
			compiled, err = nil, errors.New("the decoder cannot work with it")
		}
	}()
	if format == Avro {
		return newAvroDecoder(sources)
	}
	return newProtobufDecoder(ctx, sources)
}

// aboutSchema leaves an outage as it is, which is then one fault however many schemas it keeps back.
func aboutSchema(id int32, err error) error {
	if errors.As(err, &outage{}) {
		return err
	}
	return fmt.Errorf("schema %d: %w", id, err)
}

// gathering collects a schema's sources, each after those that it refers to.
type gathering struct {
	client  *client
	seen    map[reference]bool // which also ends a cycle
	sources []source
	bytes   int
}

func (g *gathering) add(ctx context.Context, name string, schema reply) error {
	g.bytes += len(*schema.Schema)
	if g.bytes > maxSchemaBytes {
		return fmt.Errorf("with its references it has more than %d MiB", maxSchemaBytes>>20)
	}
	for _, ref := range schema.References {
		if err := g.follow(ctx, ref); err != nil {
			return err
		}
	}
	g.sources = append(g.sources, source{name: name, text: *schema.Schema})
	return nil
}

func (g *gathering) follow(ctx context.Context, ref reference) error {
	if g.seen[ref] {
		return nil
	}
	g.seen[ref] = true
	if len(g.seen) > maxReferences {
		return fmt.Errorf("it has more than %d references", maxReferences)
	}
	// Records outlive the versions that their schemas refer to.
	path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(ref.Subject), ref.Version)
	schema, err := g.client.get(ctx, path)
	if errors.As(err, &outage{}) {
		return err
	} else if err != nil {
		return fmt.Errorf("it refers to version %d of subject %.200q, but %w", ref.Version, ref.Subject, err)
	}
	return g.add(ctx, ref.Name, schema)
}
