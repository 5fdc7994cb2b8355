package records

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/schema"
)

// judge holds a query's conditions against records.
type judge struct {
	query    *Query
	from, to kafka.Timestamp
	// decodedKey is the key as a registry would spell it. It is nil without one, or if the stored bytes were given.
	decodedKey [][]byte
	decode     func([]byte) schema.Decoded
	undecoded  *Undecoded
}

func newJudge(ctx context.Context, q *Query, undecoded *Undecoded) *judge {
	j := &judge{
		query: q, from: math.MinInt64, to: math.MaxInt64, undecoded: undecoded,
		decode: func(data []byte) schema.Decoded { return q.Registry.Decode(ctx, data) },
	}
	if q.From.Kind == position.AtTime && q.Selects() {
		j.from = kafka.Timestamp(q.From.Time.UnixMilli())
	}
	if q.To != nil && q.To.Kind == position.AtTime {
		j.to = kafka.Timestamp(q.To.Time.UnixMilli())
	}
	if q.Registry != nil && q.isKeyed() && !IsFramed(q.Keys[len(q.Keys)-1]) {
		j.decodedKey = spellAsJSON(q.Keys[0])
	}
	return j
}

// IsFramed reports whether bytes may begin with a schema's id.
func IsFramed(data []byte) bool { return len(data) > 0 && data[0] == 0 }

// spellAsJSON returns a text as a JSON string, and as the document that it may be itself.
func spellAsJSON(text []byte) [][]byte {
	var quoted, compact bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(string(text)) // a string has a JSON form
	spellings := [][]byte{bytes.TrimSpace(quoted.Bytes())}
	if json.Compact(&compact, text) == nil {
		spellings = append(spellings, compact.Bytes())
	}
	return spellings
}

func (j *judge) sieve() sieve {
	s := sieve{notBefore: j.from}
	s.mayBlock = j.decodedKey != nil || j.query.Registry != nil && j.query.Filter.readsValues()
	if j.query.isKeyed() {
		s.key = j.acceptsKey
	}
	return s
}

func (j *judge) mayDecode(key []byte) bool { return j.decodedKey != nil && IsFramed(key) }

func (j *judge) acceptsKey(key []byte) bool {
	if isAmong(key, j.query.Keys) {
		return true
	}
	if !j.mayDecode(key) {
		return false
	}
	decoded := j.decode(key)
	j.countUndecoded(decoded.Err)
	return isAmong(decoded.JSON, j.decodedKey)
}

func isAmong(data []byte, spellings [][]byte) bool {
	for _, spelling := range spellings {
		if bytes.Equal(data, spelling) {
			return data != nil
		}
	}
	return false
}

// accepts takes a record that has passed the sieve.
func (j *judge) accepts(r *Record) bool {
	filter := j.query.Filter
	switch {
	case r.Timestamp < j.from || r.Timestamp >= j.to && j.to < math.MaxInt64:
		return false
	case filter != nil && !filter.acceptsHeaders(r.Headers):
		return false
	case filter.readsValues() && !j.acceptsValue(r.Value):
		return false
	}
	return j.query.Where == nil || j.query.Where(r)
}

// acceptsValue goes by the stored bytes where there is nothing decoded. They may show a text, but never a field.
func (j *judge) acceptsValue(value []byte) bool {
	filter, decoded := j.query.Filter, j.decode(value)
	switch {
	case decoded.JSON != nil:
		return filter.acceptsValue(decoded.JSON)
	case filter.acceptsValue(value):
		return true
	case decoded.ID != 0 && !decoded.Doubtful && j.query.Registry == nil && len(filter.fields) > 0:
		j.countUndecoded(errNoRegistry)
	}
	j.countUndecoded(decoded.Err)
	return false
}

var errNoRegistry = errors.New("a value that begins with a schema's id has fields only with a schema registry")

func (j *judge) countUndecoded(err error) {
	if err != nil {
		j.undecoded.Records++
		j.undecoded.Err = cmp.Or(j.undecoded.Err, err)
	}
}
