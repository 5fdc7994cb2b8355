package quorum

import (
	"encoding/binary"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/disk"
)

// pieceBytes lets two pieces of a snapshot fill a page of the table. The table rewrites all the values that share a
// leaf with one that changes, and the snapshot's key is next to the election state's. So a snapshot in one piece is
// written again with every entry.
const pieceBytes = 1900

// knowsPieces reports whether every release that a node may still go back to reads a snapshot in pieces.
func knowsPieces(s state) bool { return s.image.Level() >= metadata.SecondLevel }

// putSnapshot replaces the stored snapshot with that of s. The first piece has the slot's key, and the others add
// their numbers to it. One envelope spans them all, so a piece that is lost or out of place fails its checksum.
func putSnapshot(w disk.Writer, s state, snapshot *raftpb.Snapshot) error {
	sealed, err := snapshotSlot.seal(snapshot)
	if err != nil {
		return err
	}
	if err := w.DeletePrefix(snapshotSlot.key); err != nil {
		return err
	}
	if !knowsPieces(s) {
		return w.Put(snapshotSlot.key, sealed)
	}
	key, number := snapshotSlot.key, uint32(0)
	for piece := range slices.Chunk(sealed, pieceBytes) {
		if err := w.Put(key, piece); err != nil {
			return err
		}
		number++
		key = binary.BigEndian.AppendUint32(slices.Clip(snapshotSlot.key), number)
	}
	return nil
}

// getSnapshot also reports whether the snapshot is stored in one piece.
func getSnapshot(r disk.Reader, into *raftpb.Snapshot) (whole bool, err error) {
	var pieces [][]byte
	err = r.Scan(snapshotSlot.key, func(_, piece []byte) error {
		pieces = append(pieces, slices.Clone(piece))
		return nil
	})
	if err != nil {
		return false, err
	}
	return len(pieces) == 1, snapshotSlot.decode(slices.Concat(pieces...), into)
}
