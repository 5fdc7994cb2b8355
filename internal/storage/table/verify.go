package table

import (
	"context"
	"hash/crc32"
	"slices"

	"github.com/partita-log/partita/internal/storage/disk"
)

const verifyChunkBytes = 256 << 10

// Verify checks every byte of the installed tables in their files, and calls pace after each read. It keeps only
// one table from being deleted at a time, and passes over those that a merge replaces before their turn.
func (s *Set) Verify(ctx context.Context, pace func(bytes int)) error {
	tables, err := s.pin(all)
	if err != nil {
		return err
	}
	s.unpin(tables)
	for _, info := range infos(tables) {
		if err := s.verifyIfInstalled(ctx, info, pace); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) verifyIfInstalled(ctx context.Context, info Info, pace func(bytes int)) error {
	pinned, err := s.pin(func(tables []*table) []*table {
		return slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return t.Info != info })
	})
	if err != nil || len(pinned) == 0 {
		return err
	}
	defer s.unpin(pinned)
	// The table's own handle would go on reading a file that has been deleted or replaced.
	file, err := openFile(s.fs, info.ID.file(), info)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := verifyFile(ctx, file, info, pace); err != nil {
		return readError(pinned[0].path, err)
	}
	return nil
}

func verifyFile(ctx context.Context, file disk.File, info Info, pace func(bytes int)) error {
	want, err := readTrailer(file, info)
	if err != nil {
		return err
	}
	pace(trailerBytes)
	var sum uint32
	bodyBytes := info.Bytes - trailerBytes
	buffer := make([]byte, min(bodyBytes, verifyChunkBytes))
	for position := int64(0); position < bodyBytes; position += verifyChunkBytes {
		if err := ctx.Err(); err != nil {
			return err
		}
		chunk := buffer[:min(bodyBytes-position, verifyChunkBytes)]
		if _, err := file.ReadAt(chunk, position); err != nil {
			return err
		}
		sum = crc32.Update(sum, castagnoli, chunk)
		pace(len(chunk))
	}
	if sum != want.bodyChecksum {
		return errChecksum
	}
	return nil
}
