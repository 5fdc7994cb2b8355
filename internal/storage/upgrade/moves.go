package upgrade

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/store"
)

// The list of moves says which pack each segment has become. A move is an envelope around a replica's id, a segment's
// and a pack's.
const (
	movesFile  = "upgrading.moves"
	movesDraft = movesFile + ".new"

	kindMove  envelope.Kind = 1
	moveBytes               = 2 + datafile.OwnerBytes + segmentIDBytes + 4 + 4
)

type moveList struct {
	fs     disk.FS
	file   disk.File
	buffer *bufio.Writer
}

func newMoveList(fsys disk.FS) (*moveList, error) {
	if err := fsys.Remove(movesDraft); err != nil {
		return nil, err
	}
	file, err := fsys.Create(movesDraft)
	if err != nil {
		return nil, err
	}
	return &moveList{fs: fsys, file: file, buffer: bufio.NewWriter(io.NewOffsetWriter(file, 0))}, nil
}

func (m *moveList) add(id store.ReplicaID, segment segmentID, pack datafile.ID) error {
	owner := id.Owner()
	_, err := m.buffer.Write(envelope.Seal(kindMove, 0, be.AppendUint32(segment.appendTo(owner[:]), uint32(pack))))
	return err
}

// commit ends the first stage.
func (m *moveList) commit() error {
	if err := errors.Join(m.buffer.Flush(), m.file.Sync()); err != nil {
		return err
	}
	return m.fs.Rename(movesDraft, movesFile)
}

// moveSegments durably renames those of the listed segments that have not been.
func moveSegments(fsys disk.FS) error {
	file, err := fsys.Open(movesFile)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return err
	}
	in := bufio.NewReader(io.NewSectionReader(file, 0, size))
	for move := make([]byte, moveBytes); size > 0; size -= moveBytes {
		_, readErr := io.ReadFull(in, move)
		body, err := envelope.OpenAs(kindMove, 0, move)
		if err := errors.Join(readErr, err); err != nil {
			return fmt.Errorf("%s: %w; %s", fsys.Path(movesFile), err, restoreRemedy)
		}
		id, rest := store.ReplicaOf(datafile.Owner(body)), body[datafile.OwnerBytes:]
		pack := datafile.ID(be.Uint32(rest[segmentIDBytes:]))
		if err := unlessMissing(fsys.Rename(parseSegmentID(rest).file(id), pack.Name())); err != nil {
			return err
		}
	}
	return fsys.Sync(datafile.Folder)
}
