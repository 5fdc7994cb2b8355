package table

import "context"

// Merge writes the merge of a run of adjacent tables, or returns nil if none is due. It may run beside any other
// call, but its draft must be installed or discarded before the next Merge. Another may then be due at once.
func (s *Set) Merge(ctx context.Context) (*Draft, error) {
	var includesOldest bool
	run, err := s.pin(func(tables []*table) []*table {
		from, to := dueRun(sizes(tables))
		includesOldest = from == 0
		return tables[from:to]
	})
	if err != nil || len(run) == 0 {
		return nil, err
	}
	defer s.unpin(run)

	return s.draft(run, merged(ctx, run, includesOldest))
}

func merged(ctx context.Context, run []*table, includesOldest bool) Source {
	// A tombstone must outlive every older row of its key, and a table before the run may have one.
	//rule:storage-keep-tombstones
	dropTombstones := includesOldest

	return func(emit func(Row) bool) error {
		err := scan(run, nil, nil, func(row Row) bool {
			return ctx.Err() == nil && (dropTombstones && row.Value == nil || emit(row))
		})
		if err != nil {
			return err
		}
		return ctx.Err()
	}
}
