package datadir

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	identityName = "partita.id"
	draftName    = identityName + ".new"
	// markerName exists during the first start, and tells what that start has written from another program's files.
	markerName = "partita.init"

	kindIdentity envelope.Kind = 1
	// formatVersion is the version of the identity record, and so of the whole directory's layout.
	formatVersion envelope.Version = 1

	maxIdentityBytes = 4096
)

// Identity is what a data directory is given on its first start. The cluster id comes
// later, and is the quorum's to keep.
type Identity struct {
	DirectoryID kafka.UUID
	NodeID      kafka.NodeID
	// RaftID is random, so that a node which lost its disk never votes under its old name.
	RaftID uint64

	format envelope.Version // only RaiseFormat changes it
}

// inspect reports whether a directory has an identity, and refuses one that is not Partita's.
func inspect(files disk.FS) (identified bool, err error) {
	names, err := files.List(".")
	if err != nil {
		return false, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == lockName || name == "lost+found" })
	switch {
	case slices.Contains(names, identityName):
		return true, nil
	case len(names) == 0, slices.Contains(names, markerName):
		return false, nil
	case slices.Contains(names, "meta.properties"):
		return false, errors.New(
			"it belongs to Apache Kafka, whose layout Partita does not read; choose an empty or new one with --data")
	default:
		return false, fmt.Errorf("it holds other files, such as %q, and no %s; choose an empty or new one with --data",
			slices.Min(names), identityName)
	}
}

// identify returns the identity of a locked directory, and first gives an empty one its own.
func identify(files disk.FS, node kafka.NodeID, found Founder) (Identity, error) {
	identified, err := inspect(files)
	if err != nil {
		return Identity{}, err
	}
	if !identified {
		if err := initialize(files, node, found); err != nil {
			return Identity{}, err
		}
	}
	id, err := readIdentity(files)
	if err != nil {
		return Identity{}, err
	}
	if id.NodeID != node {
		return Identity{}, fmt.Errorf(
			"it belongs to node %d, not node %d; set node.id to %[1]d, or choose another with --data", id.NodeID, node)
	}
	return id, finish(files)
}

// initialize puts the identity in place last. A directory that has one therefore
// once had all that found writes, and its absence is damage, never a first start.
func initialize(files disk.FS, node kafka.NodeID, found Founder) error {
	id := newIdentity(node)
	if err := writeDurably(files, markerName, nil); err != nil {
		return err
	}
	if err := found(files, id.RaftID); err != nil {
		return err
	}
	return id.write(files)
}

func newIdentity(node kafka.NodeID) Identity {
	return Identity{DirectoryID: kafka.NewUUID(), NodeID: node, RaftID: newRaftID(), format: formatVersion}
}

func newRaftID() uint64 { return 1 + rand.Uint64N(math.MaxInt64) }

// RenewRaftID durably gives the directory a new Raft id, which it returns. The directory id stays, as the data does.
func (d *Dir) RenewRaftID() (uint64, error) {
	id := d.Identity
	id.RaftID = newRaftID()
	return id.RaftID, d.replaceIdentity(id)
}

// IsOld reports whether the directory is still one that an earlier release would open.
func (d *Dir) IsOld() bool { return d.format < formatVersion }

// RaiseFormat durably makes earlier releases refuse the directory.
func (d *Dir) RaiseFormat() error {
	id := d.Identity
	id.format = formatVersion
	return d.replaceIdentity(id)
}

func (d *Dir) replaceIdentity(id Identity) error {
	if err := errors.Join(id.write(d.FS), d.FS.Sync(".")); err != nil {
		return fmt.Errorf("write %s: %w", d.FS.Path(identityName), err)
	}
	d.Identity = id
	return nil
}

func (id Identity) write(files disk.FS) error {
	if err := writeDurably(files, draftName, id.encode()); err != nil {
		return err
	}
	return files.Rename(draftName, identityName)
}

// finish ends the first start, once its identity is durable. Every start runs
// it, since an earlier one may have been killed anywhere within it.
func finish(files disk.FS) error {
	if err := files.Sync("."); err != nil {
		return err
	}
	if err := errors.Join(files.Remove(markerName), files.Remove(draftName)); err != nil {
		return err
	}
	return files.Sync(".")
}

func writeDurably(files disk.FS, name string, data []byte) error {
	file, err := files.Create(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Truncate(0); err != nil {
		return err
	}
	if _, err := file.WriteAt(data, 0); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return files.Sync(".")
}

func readIdentity(files disk.FS) (Identity, error) {
	file, err := files.Open(identityName)
	if err != nil {
		return Identity{}, err
	}
	defer file.Close()
	sealed, err := io.ReadAll(io.NewSectionReader(file, 0, maxIdentityBytes))
	if err != nil {
		return Identity{}, err
	}
	return decodeIdentity(sealed)
}

func (id Identity) encode() []byte {
	body := kbin.AppendUuid(nil, id.DirectoryID)
	body = kbin.AppendInt32(body, int32(id.NodeID))
	body = kbin.AppendInt64(body, int64(id.RaftID))
	return envelope.Seal(kindIdentity, id.format, body)
}

var errDamagedIdentity = fmt.Errorf("its %s is damaged; restore that file from a backup", identityName)

func decodeIdentity(sealed []byte) (Identity, error) {
	kind, version, body, err := envelope.Open(sealed)
	if err != nil || kind != kindIdentity {
		return Identity{}, errDamagedIdentity
	}
	if version > formatVersion {
		return Identity{}, fmt.Errorf("it has format version %d, and so was %w", version, envelope.ErrUnknown)
	}
	r := kbin.Reader{Src: body}
	id := Identity{DirectoryID: r.Uuid(), NodeID: kafka.NodeID(r.Int32()), RaftID: uint64(r.Int64()), format: version}
	if !r.Ok() || len(r.Src) > 0 {
		return Identity{}, errDamagedIdentity
	}
	return id, nil
}
