// Package schema turns keys and values in Confluent's wire format into JSON, through a schema registry.
//
// The format is a zero byte, a schema's id as four big-endian bytes, and a payload in Avro, Protobuf or JSON.
// Other binary values can begin in the same way, so only a registry's schema that fits the payload is proof.
package schema

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
)

// The formats that a schema can have.
const (
	Avro     = "avro"
	Protobuf = "protobuf"
	JSON     = "json"
)

var formatNames = map[string]string{Avro: "Avro", Protobuf: "Protobuf", JSON: "JSON Schema"}

const (
	headerBytes = 5
	// numberBytes is the size of a big-endian long. Each from 2^24 to 2^56 looks like the wire format,
	// and so does every time in milliseconds or microseconds.
	numberBytes = 8
	// maxLikelyID is far beyond the ids that registries count up to. One random value in 256 begins with a zero.
	maxLikelyID = 1<<24 - 1
)

// Decoded is what is known of one key or value. The bytes themselves remain the truth.
type Decoded struct {
	ID       int32  // 0 if the bytes are not in the wire format
	Doubtful bool   // they may as well be a number or other binary, and no registry has confirmed the id
	Format   string // Avro, Protobuf or JSON, once the registry has told
	JSON     []byte // on one line; nil unless decoded
	Err      error  // why the registry was no help; its text depends on the schema and the fault alone

	number int64 // what the bytes are as a big-endian long, if they have that size
}

// Label says in a few words what the bytes are. It is empty if they are not in the wire format.
func (d Decoded) Label() string {
	switch {
	case d.ID == 0:
		return ""
	case d.Doubtful && d.number != 0:
		return fmt.Sprintf("perhaps schema %d, or the number %d", d.ID, d.number)
	case d.Doubtful:
		return fmt.Sprintf("perhaps schema %d", d.ID)
	case d.Format != "":
		return fmt.Sprintf("%s, schema %d", formatNames[d.Format], d.ID)
	}
	return fmt.Sprintf("schema %d", d.ID)
}

// inspect tells what the bytes show by themselves.
func inspect(data []byte) Decoded {
	if len(data) < headerBytes || data[0] != 0 {
		return Decoded{}
	}
	id := int32(binary.BigEndian.Uint32(data[1:]))
	if id <= 0 { // registries count from 1
		return Decoded{}
	}
	if len(data) == numberBytes {
		return Decoded{ID: id, Doubtful: true, number: int64(binary.BigEndian.Uint64(data))}
	}
	return Decoded{ID: id, Doubtful: id > maxLikelyID}
}

// Decode reads a key or a value. A nil Registry gives the id alone.
func (r *Registry) Decode(ctx context.Context, data []byte) Decoded {
	decoded := inspect(data)
	if r == nil || decoded.ID == 0 {
		return decoded
	}
	found := r.lookUp(ctx, decoded.ID, decoded.Doubtful)
	if found.err != nil {
		if !decoded.Doubtful || !errors.Is(found.err, errUnknown) && !errors.Is(found.err, errTooManyFailures) {
			decoded.Format, decoded.Err = found.format, found.err
		}
		return decoded
	}
	mayBeNumber := decoded.number != 0
	text, err := decode(found.decoder, data[headerBytes:], mayBeNumber)
	if err != nil && mayBeNumber {
		return decoded
	}
	if err != nil {
		err = fmt.Errorf("cannot decode with %s schema %d: %w", formatNames[found.format], decoded.ID, err)
	}
	return Decoded{ID: decoded.ID, Format: found.format, JSON: text, Err: err}
}

// decoder turns the payloads of one schema into JSON. It is safe for concurrent use.
// If exact is set, the schema must account for every byte.
type decoder interface {
	decode(payload []byte, exact bool) ([]byte, error)
}

// decode keeps a schema from ending the process. Protobuf's library panics on one that redefines a well-known type.
func decode(d decoder, payload []byte, exact bool) (text []byte, err error) {
	defer func() {
		if recover() != nil {
			text, err = nil, errors.New("the decoder cannot work with this schema")
		}
	}()
	return d.decode(payload, exact)
}

// errMismatch stands for the libraries' own errors, which quote a record's bytes and so differ without end.
var errMismatch = errors.New("the bytes do not fit the schema; check that this is the registry their producer uses")
