package table

import (
	"errors"
	"fmt"
	"io"

	leveldberrors "github.com/syndtr/goleveldb/leveldb/errors"
)

// Damage is the error for a table that is missing, short, malformed or fails a checksum.
type Damage struct {
	File  string // as an operator would type it
	Cause error
}

func (d *Damage) Error() string { return fmt.Sprintf("table %s is damaged: %v", d.File, d.Cause) }

func (d *Damage) Unwrap() error { return d.Cause }

var errChecksum = errors.New("its checksum does not match")

// readError tells damage from a failure to read, which says nothing of the file.
func readError(file string, err error) error {
	if corrupted, ok := errors.AsType[*leveldberrors.ErrCorrupted](err); ok {
		return &Damage{File: file, Cause: corrupted.Err}
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errChecksum) {
		return &Damage{File: file, Cause: err}
	}
	return fmt.Errorf("read table %s: %w", file, err)
}
