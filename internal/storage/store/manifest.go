package store

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

const manifestFile = "manifest.db"

// The manifest's records are fixed-width structures in envelopes; docs/internals/disk-format.md names the fields.
const (
	kindState envelope.Kind = 1 + iota
	kindTables
	kindFile
)

var stateKey, tablesKey, filePrefix = []byte("s"), []byte("t"), []byte("f")

// manifest names the live files and tables. Updating it is what makes a checkpoint count.
type manifest struct {
	db   disk.Table
	path string
	turn turn // held to install a table, since those calls must not overlap
}

// manifestState is what the manifest says of the whole store.
type manifestState struct {
	Salt       journal.Salt
	ReplayFrom datafile.ID       // the first journal file without a directory
	Synced     datafile.Position // the journal was synced up to here
	NextPack   datafile.ID
	// Keys have no checksum, and the file of a record that is lost must not be deleted as a stray.
	FileSum uint64 // of the ids of all files
	Scrub   scrubPlace
}

// fileInfo is what the manifest says of one data file.
type fileInfo struct {
	ID       datafile.ID
	Finished bool  // it has its directory. Until then only Live and DeadSince are known
	Level    uint8 // how often its batches have been merged with those of other files
	Class    log.RetentionClass
	Owners   uint32
	Batches  uint32
	Size     int64
	Payload  int64 // the bytes of all its batches
	// Live is the bytes of the batches that rows name. It only chooses files: none is deleted on its word.
	Live      int64
	DeadSince kafka.Timestamp // when a deleted record was first seen in it, or 0
}

// manifestContent is all that a manifest holds.
type manifestContent struct {
	state  manifestState
	tables []table.Info
	files  map[datafile.ID]*fileInfo
}

func sealFixed[T manifestState | fileInfo | []table.Info](kind envelope.Kind, value T) []byte {
	body, _ := binary.Append(nil, be, value) // fails only for a type without a fixed size
	return envelope.Seal(kind, 0, body)
}

func openFixed[T manifestState | fileInfo](kind envelope.Kind, record []byte) (value T, err error) {
	body, err := envelope.OpenAs(kind, 0, record)
	if err == nil {
		_, err = binary.Decode(body, be, &value)
	}
	return value, err
}

func openTables(record []byte) ([]table.Info, error) {
	body, err := envelope.OpenAs(kindTables, 0, record)
	if err != nil {
		return nil, err
	}
	tables := make([]table.Info, len(body)/binary.Size(table.Info{}))
	_, err = binary.Decode(body, be, tables)
	return tables, err
}

func fileKey(id datafile.ID) []byte { return be.AppendUint32([]byte{filePrefix[0]}, uint32(id)) }

func openManifest(fsys disk.FS) (*manifest, error) {
	db, err := fsys.OpenTable(manifestFile)
	if err != nil {
		return nil, err
	}
	return &manifest{db: db, path: fsys.Path(manifestFile), turn: newTurn()}, nil
}

// read returns nil for a manifest that has never been written.
func (m *manifest) read() (content *manifestContent, err error) {
	err = m.db.View(func(r disk.Reader) error {
		content, err = readManifest(r)
		return err
	})
	if err != nil {
		return nil, badRows{fmt.Errorf("%s: %w", m.path, err)}
	}
	return content, nil
}

func readManifest(r disk.Reader) (*manifestContent, error) {
	if r.Get(stateKey) == nil && r.Get(tablesKey) == nil {
		return nil, nil
	}
	c := &manifestContent{files: map[datafile.ID]*fileInfo{}}
	var stateErr, tablesErr error
	c.state, stateErr = openFixed[manifestState](kindState, r.Get(stateKey))
	c.tables, tablesErr = openTables(r.Get(tablesKey))
	err := r.Scan(filePrefix, func(_, record []byte) error {
		info, err := openFixed[fileInfo](kindFile, record)
		c.files[info.ID] = &info
		return err
	})
	if err := errors.Join(stateErr, tablesErr, err); err != nil {
		return nil, err
	}
	if fileSum(c.files) != c.state.FileSum {
		return nil, errors.New("the records of some files are missing")
	}
	return c, nil
}

func fileSum(files map[datafile.ID]*fileInfo) (sum uint64) {
	for id := range files {
		sum += uint64(id)
	}
	return sum
}

// manifestUpdate is one atomic change. What is nil stays as it is.
type manifestUpdate struct {
	state   *manifestState
	tables  *[]table.Info
	put     []fileInfo
	deleted []datafile.ID
}

func (m *manifest) update(u manifestUpdate) error {
	err := m.db.Update(func(w disk.Writer) (err error) {
		if u.state != nil {
			err = w.Put(stateKey, sealFixed(kindState, *u.state))
		}
		if u.tables != nil {
			err = errors.Join(err, w.Put(tablesKey, sealFixed(kindTables, *u.tables)))
		}
		for _, info := range u.put {
			err = errors.Join(err, w.Put(fileKey(info.ID), sealFixed(kindFile, info)))
		}
		for _, id := range u.deleted {
			err = errors.Join(err, w.Delete(fileKey(id)))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("update %s: %w", m.path, err)
	}
	return nil
}

// install makes a table live together with an update.
func (m *manifest) install(tables *table.Set, draft *table.Draft, u manifestUpdate) error {
	m.turn.take()
	defer m.turn.release()
	return tables.Install(draft, func(live []table.Info) error {
		u.tables = &live
		return m.update(u)
	})
}
