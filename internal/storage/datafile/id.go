// Package datafile is the files that hold batches. All partitions share them, and a position in one is written once.
//
// A journal file has batches in the order of their arrival, and a pack has them sorted by partition and offset.
// One partition's run of batches in a file is an extent. A finished file has an Index for each extent, and ends in a
// directory of them, so the file alone tells whose batches it holds.
package datafile

import (
	"fmt"
	"strconv"
	"strings"
)

// Folder holds all data files.
const Folder = "data"

// ID names a data file. Journal files and packs are numbered apart, each from 1, and no number is used twice.
type ID uint32

// The first number of each kind of file.
const (
	FirstJournal ID = 1
	FirstPack    ID = packBit | 1
	// Object stands for a pack in the bucket, which is named by other means.
	Object ID = packBit

	packBit ID = 1 << 31
)

// IsPack reports whether the file is a pack, and not a journal file.
func (id ID) IsPack() bool { return id&packBit != 0 }

// Name is the file's name within the data directory.
func (id ID) Name() string {
	if id.IsPack() {
		return fmt.Sprintf("%s/%010d.pack", Folder, id&^packBit)
	}
	return fmt.Sprintf("%s/%010d.journal", Folder, id)
}

// ParseName recognises exactly the entries of Folder that Name makes.
func ParseName(entry string) (ID, bool) {
	digits, kind, _ := strings.Cut(entry, ".")
	number, err := strconv.ParseUint(digits, 10, 31)
	id := ID(number)
	if kind == "pack" {
		id |= packBit
	}
	return id, err == nil && id.Name() == Folder+"/"+entry
}

// Position is a byte of a data file. Those of journal files compare in the order in which they were written.
type Position uint64

// At returns the position of one of the file's bytes.
func (id ID) At(offset uint32) Position { return Position(id)<<32 | Position(offset) }

// File returns the file that the position is in.
func (p Position) File() ID { return ID(p >> 32) }

// Byte returns the distance from the file's start.
func (p Position) Byte() uint32 { return uint32(p) }

// OwnerBytes is the size of an Owner.
const OwnerBytes = 28

// Owner is the stored form of the id of the replica that some batches belong to.
type Owner [OwnerBytes]byte
