package table

import (
	"bytes"
	"errors"
	"io/fs"
	"math/big"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/storage/disk"
)

// Folder holds all tables.
const Folder = folder

// Found lists the files that are named like tables, for a directory that has lost its manifest.
func Found(fsys disk.View) (found []Info, _ error) {
	names, err := fsys.List(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, name := range names {
		number, _ := strconv.ParseUint(strings.TrimSuffix(name, ".table"), 10, 32) // checked by the comparison
		info := Info{ID: ID(number)}
		if info.ID.file() != folder+"/"+name {
			continue
		}
		file, err := fsys.Open(info.ID.file())
		if err != nil {
			return nil, err
		}
		info.Bytes, err = file.Size()
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		found = append(found, info)
	}
	return found, err
}

// Salvage is Scan for keys of one length, to which to belongs, and goes on after a damaged block.
func (s *Set) Salvage(from, to []byte, visit func(key, value []byte)) error {
	for from != nil {
		last := append(bytes.Clone(from), make([]byte, len(to)-len(from))...)
		err := s.Scan(from, to, func(key, value []byte) bool {
			copy(last, key)
			visit(key, value)
			return true
		})
		if !errors.As(err, new(*Damage)) {
			return err
		}
		from = s.pastDamage(last, to)
	}
	return nil
}

// pastDamage returns the first key after another at which a scan can begin, or nil. It takes keys for numbers, and
// doubles its stride until one will do, and then halves it.
func (s *Set) pastDamage(last, to []byte) []byte {
	bad, end := new(big.Int).SetBytes(last), new(big.Int).SetBytes(to)
	var good []byte
	for stride := big.NewInt(1); stride.Sign() > 0; {
		next := new(big.Int).Add(bad, stride)
		key := to
		if next.Cmp(end) < 0 {
			key = next.FillBytes(make([]byte, len(to)))
		}
		if bytes.Equal(key, to) || s.Scan(key, to, func(_, _ []byte) bool { return false }) == nil {
			good = key
		} else {
			bad = next
		}
		if good == nil {
			stride.Lsh(stride, 1)
		} else {
			stride.Rsh(stride, 1)
		}
	}
	if bytes.Equal(good, to) {
		return nil
	}
	return good
}
