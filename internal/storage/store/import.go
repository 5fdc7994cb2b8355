package store

import (
	"errors"
	"slices"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

const (
	// An Importer writes a table for each importRowBytes of rows, and syncs each importSyncNames names together.
	importRowBytes  = 8 << 20
	importSyncNames = 4096
	// sharedPackBytes is the size at which an Importer begins another pack for what it copies.
	sharedPackBytes = 64 << 20
)

// Importer writes the tables and the manifest of a store that is not running. Nothing counts before Commit.
type Importer struct {
	fs       disk.FS
	tables   *table.Set
	state    manifestState
	files    fileSet
	rows     newRows
	shared   *ImportedPack // may be nil
	unsynced []string
}

// ImportedPack is a file that is being given its directory.
type ImportedPack struct {
	*datafile.Writer
	file    disk.File
	name    string
	payload int64 // the bytes that it began with
}

// Exists reports whether a directory has a store, or had the beginnings of one.
func Exists(fsys disk.FS) (bool, error) {
	names, err := fsys.List(".")
	return slices.Contains(names, manifestFile) || slices.Contains(names, datafile.Folder), err
}

// NewImporter deletes the manifest, the tables and the packs from firstPack on: what an unfinished import has left.
func NewImporter(fsys disk.FS, firstPack datafile.ID) (*Importer, error) {
	if err := errors.Join(disk.RemoveTable(fsys, manifestFile), fsys.MkdirAll(datafile.Folder)); err != nil {
		return nil, err
	}
	ids, err := listDataFiles(fsys)
	for _, id := range ids {
		if id >= firstPack {
			err = errors.Join(err, fsys.Remove(id.Name()))
		}
	}
	if err != nil {
		return nil, err
	}
	m := &Importer{fs: fsys, state: newManifestState(), files: fileSet{byID: map[datafile.ID]*fileInfo{}}}
	m.state.NextPack = firstPack
	m.tables, err = table.Open(fsys, nil)
	return m, err
}

// listDataFiles returns the journal files and then the packs, each in order.
func listDataFiles(fsys disk.FS) (ids []datafile.ID, _ error) {
	names, err := fsys.List(datafile.Folder)
	for _, name := range names {
		if id, ok := datafile.ParseName(name); ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// Adopt makes a pack of a file that has batches up to a position, in place. The caller calls EndPack, and gives the
// file the pack's name before the store is opened.
func (m *Importer) Adopt(name string, end uint32) (*ImportedPack, error) {
	file, err := m.fs.Create(name)
	if err != nil {
		return nil, err
	}
	id := m.state.NextPack
	m.state.NextPack++
	return &ImportedPack{Writer: datafile.NewWriter(file, id.At(end)), file: file, name: name, payload: int64(end)}, nil
}

// Shared returns a pack to copy batches to. No extent may be growing in the one that it returned before.
func (m *Importer) Shared() (_ *datafile.Writer, err error) {
	if m.sharedIsFull() {
		err = m.endShared()
	}
	if m.shared == nil && err == nil {
		m.shared, err = m.Adopt(m.state.NextPack.Name(), 0)
	}
	if err != nil {
		return nil, err
	}
	return m.shared.Writer, m.shared.Err()
}

func (m *Importer) sharedIsFull() bool {
	return m.shared != nil && m.shared.End().Byte() >= sharedPackBytes
}

func (m *Importer) endShared() error {
	p := m.shared
	if p == nil {
		return nil
	}
	m.shared = nil
	return m.EndPack(p)
}

// EndPack writes a pack's directory, and closes it.
func (m *Importer) EndPack(p *ImportedPack) error {
	if err := errors.Join(p.Finish(), p.file.Close()); err != nil {
		return err
	}
	info := m.files.edit(p.End().File())
	info.Finished, info.Size = true, int64(p.End().Byte())
	info.Batches, info.Payload = p.Listed()
	info.Payload = max(info.Payload, p.payload) // what no index lists has been deleted, and must be erased
	info.Owners = uint32(p.Extents())
	return m.Sync(p.name)
}

// Abandon closes a pack that will not be ended.
func (p *ImportedPack) Abandon() { _ = p.file.Close() } // the import has failed already

// Sync has files and folders made durable before the manifest is.
func (m *Importer) Sync(names ...string) error {
	m.unsynced = append(m.unsynced, names...)
	if len(m.unsynced) < importSyncNames {
		return nil
	}
	return m.syncNames()
}

func (m *Importer) syncNames() error {
	names := m.unsynced
	m.unsynced = nil
	return syncAll(m.fs, names...)
}

// Add takes a log that has had all its batches.
func (m *Importer) Add(id ReplicaID, records *log.Import) error {
	snapshot, err := records.Finish()
	if err != nil {
		return err
	}
	for _, u := range snapshot.Uses {
		m.files.use(u)
	}
	m.files.noteDead(snapshot.Hides, now())
	if err := m.rows.addSnapshot(m.tables, id, &snapshot); err != nil || len(m.rows.data) < importRowBytes {
		return err
	}
	return m.writeRows()
}

func (m *Importer) writeRows() error {
	draft, err := m.tables.Write(m.rows.sorted)
	if err != nil {
		return err
	}
	m.rows = newRows{}
	return m.tables.Install(draft, func([]table.Info) error { return nil }) // Commit lists them
}

// Doubt makes the store's MayHaveLost true.
func (m *Importer) Doubt() error {
	f, err := m.fs.Create(unsyncedFile)
	if err != nil {
		return err
	}
	return f.Close() // Commit syncs its name
}

// Commit makes everything durable, and writes the manifest.
func (m *Importer) Commit() error {
	if err := errors.Join(m.endShared(), m.writeRows()); err != nil {
		return err
	}
	m.unsynced = append(m.unsynced, datafile.Folder, ".")
	if err := m.syncNames(); err != nil {
		return err
	}
	manifest, err := openManifest(m.fs)
	if err != nil {
		return err
	}
	m.state.FileSum = fileSum(m.files.byID)
	update := manifestUpdate{state: &m.state, tables: new(m.tables.Tables())}
	update.put, _ = m.files.takeChanges(now())
	return errors.Join(manifest.update(update), manifest.db.Close())
}

// Close follows every use, committed or not.
func (m *Importer) Close() error {
	if m.shared != nil {
		m.shared.Abandon()
	}
	return m.tables.Close()
}
