package archive

import (
	"context"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/table"
)

// Stored is the copies of some tables on a stopped node's disk.
type Stored struct{ stack table.Stack }

// OpenStored fails if any is missing or damaged. The result must be closed.
func OpenStored(ctx context.Context, fsys disk.View, tables []metadata.Table) (*Stored, error) {
	s := &Stored{}
	for _, t := range tables {
		file, err := table.OpenFile(ctx, fsys, fileOf(t.ID), infoOf(t))
		if err != nil {
			s.Close()
			return nil, err
		}
		s.stack = append(s.stack, file)
	}
	return s, nil
}

// Head returns a partition's, which is zero if it has none.
func (s *Stored) Head(p Partition) (Head, error) {
	value, err := s.stack.Get(p.key(HeadRow))
	if value == nil {
		return Head{}, err
	}
	return DecodeHead(value)
}

// Close leaves the files where they are.
func (s *Stored) Close() {
	for _, file := range s.stack {
		_ = file.Close() // it was only read
	}
}
