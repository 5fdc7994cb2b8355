package journal

import (
	"errors"
	"io"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
)

var errScanned = errors.New("the visitor has seen enough")

// Scan visits the appends in a journal file, with the position of their first batch, until visit returns false or a
// commit cannot be read. The batches' headers have been verified, and their records have not.
func Scan(fsys disk.FS, id datafile.ID, visit func(r *Record, at datafile.Position) bool) error {
	w, err := openWindow(fsys, id)
	if err != nil {
		return err
	}
	defer w.close()
	var salt Salt // the file begins with a commit, whose checksum covers it
	if _, err := w.file.ReadAt(salt[:], 0); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	for at := id.At(0); ; {
		c, err := w.commit(salt, at)
		if err != nil || !c.readable {
			return err
		}
		err = c.each(func(r *Record, end datafile.Position) error {
			if r.Kind == Append && !visit(r, end-datafile.Position(len(r.Data))) {
				return errScanned
			}
			return nil
		})
		if errors.Is(err, errScanned) {
			return nil
		}
		at = c.end()
	}
}
