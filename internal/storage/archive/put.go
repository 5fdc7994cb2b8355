package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/partita-log/partita/internal/storage/object"
)

const (
	putAttempts  = 3
	compareBytes = 512 << 10
)

var errNotAsPut = errors.New("the bucket returns other bytes than it was given")

// PutVerified stores a pack or a table and reads it back, since the copy that it was made from may go once it is named.
// One that differs is put again. The bytes are the same each time, so a PUT that lands late does no harm.
func PutVerified(ctx context.Context, bucket object.Store, key string, body io.ReaderAt, size int64) error {
	for attempt := 1; ; attempt++ {
		if err := bucket.Put(ctx, key, body, size); err != nil {
			return err
		}
		err := readBack(ctx, bucket, key, io.NewSectionReader(body, 0, size))
		if err == nil {
			return nil
		}
		if attempt == putAttempts || !errors.Is(err, errNotAsPut) && !IsLost(err) {
			return fmt.Errorf("read %s back: %w", key, err)
		}
	}
}

// IsLost reports whether a read has failed because its object is missing or too short.
func IsLost(err error) bool {
	return errors.Is(err, object.ErrNotFound) || errors.Is(err, io.ErrUnexpectedEOF)
}

func readBack(ctx context.Context, bucket object.Store, key string, sent *io.SectionReader) error {
	stored, err := bucket.Get(ctx, key, 0, sent.Size())
	if err != nil {
		return err
	}
	defer stored.Close()
	want, got := make([]byte, min(sent.Size(), compareBytes)), make([]byte, min(sent.Size(), compareBytes))
	for left := sent.Size(); left > 0; left -= compareBytes {
		n := min(left, compareBytes)
		if _, err := io.ReadFull(sent, want[:n]); err != nil {
			return err
		}
		if _, err := io.ReadFull(stored, got[:n]); err != nil {
			return err
		}
		//rule:tier-read-back
		if !bytes.Equal(got[:n], want[:n]) {
			return errNotAsPut
		}
	}
	return nil
}
