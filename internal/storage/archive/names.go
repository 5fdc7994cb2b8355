// Package archive is the layout of a cluster's bucket, and the reading of it.
//
// Packs hold batches, as on a disk. Tables say which batches of which partition are where, and the cluster's metadata
// lists the tables. Each node keeps a copy of those on its disk, so only reading records takes a request. A root names
// the tables and all other metadata, for a restore. No object ever changes.
package archive

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/partita-log/partita/internal/cluster/metadata"
)

// The prefixes of the keys. No key holds text that a user chose.
const (
	Packs  = "packs/"
	Tables = "tables/"
	roots  = "roots/"
	owners = "owners/"
)

const idFormat = "%08x-%016x-%016x"

// NewID names an object that is made from an image.
func NewID(image *metadata.Image) metadata.ObjectID {
	return metadata.ObjectID{Incarnation: image.Bucket().Incarnation, Stamp: image.Index(), Random: rand.Uint64()}
}

// Key returns an object's key under Packs or Tables.
func Key(prefix string, id metadata.ObjectID) string {
	return prefix + fmt.Sprintf(idFormat, id.Incarnation, id.Stamp, id.Random)
}

// ParseKey recognises exactly the keys that Key makes.
func ParseKey(prefix, key string) (id metadata.ObjectID, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(key, prefix), idFormat, &id.Incarnation, &id.Stamp, &id.Random)
	return id, err == nil && Key(prefix, id) == key
}
