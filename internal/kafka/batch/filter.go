package batch

import "github.com/partita-log/partita/internal/kafka"

// Filter drops records from batches, for compaction. It reuses its buffers from batch to batch.
type Filter struct {
	records, batch []byte
}

// Apply returns the batch with only the records that keep approves; keep is
// asked twice about each. The result has the same offsets and sequence numbers,
// may have no records, and lasts until the next call.
//
// If tombstones remain and the batch has no delete horizon yet, it gets this
// one, unless that is NoTimestamp. Without tombstones it has none. A marker
// counts as a tombstone if there is a horizon to give it.
func (f *Filter) Apply(
	h Header, data []byte, horizon kafka.Timestamp, keep func(*Record) bool,
) (Header, []byte, error) {
	out := h
	err := withRecords(&h, data, func(records []byte) error {
		var kept int32
		var tombstones bool
		err := walk(&h, records, func(r *Record) bool {
			if keep(r) {
				kept++
				if kept == 1 {
					out.BaseTimestamp = r.Timestamp
				}
				tombstones = tombstones || r.IsTombstone() || h.Attributes.Has(Control) && horizon != kafka.NoTimestamp
			}
			return true
		})
		switch {
		case err != nil:
			return err
		case !tombstones:
			out.Attributes &^= DeleteHorizon
		case h.Attributes.Has(DeleteHorizon):
			out.BaseTimestamp = h.BaseTimestamp
		case horizon != kafka.NoTimestamp:
			out.Attributes, out.BaseTimestamp = out.Attributes|DeleteHorizon, horizon
		}
		if kept == h.Count && out.Attributes == h.Attributes {
			out = h
			return nil
		}
		data, err = f.rebuild(&h, &out, records, keep)
		return err
	})
	return out, data, err
}

func (f *Filter) rebuild(in, out *Header, records []byte, keep func(*Record) bool) ([]byte, error) {
	out.Count = 0
	out.MaxTimestamp = kafka.NoTimestamp
	f.records = f.records[:0]
	err := walk(in, records, func(r *Record) bool {
		if keep(r) {
			f.records = appendRecord(f.records, out, r)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	if out.Count == 0 { // as Kafka writes an empty batch
		out.Attributes &^= codecMask
		out.BaseTimestamp, out.MaxTimestamp = kafka.NoTimestamp, in.MaxTimestamp
	}
	f.batch, err = assemble(f.batch, out, f.records)
	return f.batch, err
}
