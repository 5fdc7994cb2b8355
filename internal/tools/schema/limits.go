package schema

import (
	"errors"
	"fmt"
)

// A few bytes can stand for any number of empty or default values, so a payload's size does not bound its cost.
const (
	maxValues    = 1 << 20
	maxJSONBytes = 64 << 20
	maxDepth     = 200
)

// maxNameBytes bounds a scope's name, which the libraries copy for all that is declared in it.
const maxNameBytes = 512

var (
	errLongName = fmt.Errorf("a name has more than %d bytes", maxNameBytes)
	errTooLarge = fmt.Errorf("the record comes to more than %d values or %d MiB of JSON", maxValues, maxJSONBytes>>20)
	errTooDeep  = errors.New("the record is nested too deeply")
)

// budget is what the decoding of one payload has used.
type budget struct{ values, bytes int }

func (b *budget) spend(values, bytes int) error {
	b.values += values
	b.bytes += bytes
	if b.values > maxValues || b.bytes > maxJSONBytes {
		return errTooLarge
	}
	return nil
}
