package records

import (
	"bytes"
	"math"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/position"
)

// judge holds a query's conditions against records.
type judge struct {
	query    *Query
	from, to kafka.Timestamp
}

func newJudge(q *Query) *judge {
	j := &judge{query: q, from: math.MinInt64, to: math.MaxInt64}
	if q.From.Kind == position.AtTime && q.selects() {
		j.from = kafka.Timestamp(q.From.Time.UnixMilli())
	}
	if q.To != nil && q.To.Kind == position.AtTime {
		j.to = kafka.Timestamp(q.To.Time.UnixMilli())
	}
	return j
}

func (j *judge) sieve() sieve {
	s := sieve{notBefore: j.from}
	if j.query.isKeyed() {
		s.key = j.acceptsKey
	}
	return s
}

func (j *judge) acceptsKey(key []byte) bool {
	for _, wanted := range j.query.Keys {
		if bytes.Equal(key, wanted) {
			return key != nil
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
	case filter.readsValues() && !filter.acceptsValue(r.Value):
		return false
	}
	return j.query.Where == nil || j.query.Where(r)
}
