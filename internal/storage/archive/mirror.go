package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"syscall"

	"github.com/partita-log/partita/internal/base/latest"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/table"
)

// Folder holds the copies, within the data directory.
const Folder = "bucket"

var errNoCatalogue = errors.New("this node has yet to fetch the bucket's tables")

// Mirror keeps copies of the bucket's tables on this node's disk. They are a cache: each is checked when it is opened,
// and fetched again if it is missing or damaged. It is safe for concurrent use.
type Mirror struct {
	fs     disk.FS
	bucket object.Store
	// reached is the index of the last image whose tables the current catalogue has. It falls to 0 upon damage.
	reached *latest.Value[metadata.Index]
	opening chan struct{} // held by the one goroutine that may fetch a table

	mu      sync.Mutex // guards the rest, and the counts of users
	current *Catalogue // nil until Follow has succeeded
	files   map[metadata.ObjectID]*mirrored
	closed  bool
}

// mirrored is one copy. It is deleted when its last user, a catalogue or a draft, is done.
type mirrored struct {
	table.File
	id    metadata.ObjectID
	users int
}

// NewMirror makes no request.
func NewMirror(fsys disk.FS, bucket object.Store) (*Mirror, error) {
	return &Mirror{
		fs: fsys, bucket: bucket, reached: latest.New[metadata.Index](0), opening: make(chan struct{}, 1),
		files: map[metadata.ObjectID]*mirrored{},
	}, errors.Join(fsys.MkdirAll(Folder), fsys.Sync("."))
}

func fileOf(id metadata.ObjectID) string { return Key(Folder+"/", id) }

func infoOf(t metadata.Table) table.Info {
	return table.Info{ID: table.ID(t.ID.Random), Bytes: t.Bytes}
}

// Follow makes an image's tables the current catalogue, and reports whether they are other ones than before.
// Calls must not overlap, and no Draft may be made before one has succeeded.
func (m *Mirror) Follow(ctx context.Context, image *metadata.Image) (changed bool, _ error) {
	m.mu.Lock()
	before := m.current
	same := before != nil && slices.Equal(before.Bucket.Tables, image.Bucket().Tables) && m.trusts(before)
	m.mu.Unlock()
	if !same {
		next, err := m.Open(ctx, image.Bucket())
		if err != nil {
			return false, err
		}
		if before == nil {
			m.removeStrays(next)
		}
		m.mu.Lock()
		m.current = next
		m.mu.Unlock()
		if before != nil {
			before.Release()
		}
	}
	m.reached.Set(image.Index())
	return !same, nil
}

func (m *Mirror) trusts(c *Catalogue) bool {
	return !slices.ContainsFunc(c.files, func(f *mirrored) bool { return m.files[f.id] != f })
}

// removeStrays deletes what an earlier run has left. What it cannot delete only takes room.
func (m *Mirror) removeStrays(c *Catalogue) {
	names, _ := m.fs.List(Folder)
	for _, name := range names {
		name = Folder + "/" + name
		if !slices.ContainsFunc(c.files, func(f *mirrored) bool { return fileOf(f.id) == name }) {
			_ = m.fs.Remove(name)
		}
	}
}

// Reached returns the index of the last image that has been followed, and a channel that is closed when that changes.
func (m *Mirror) Reached() (metadata.Index, <-chan struct{}) { return m.reached.Watch() }

// Current returns the latest catalogue at once. The caller must release it.
func (m *Mirror) Current() (*Catalogue, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil {
		return nil, errNoCatalogue
	}
	m.current.users++
	return m.current, nil
}

// Await is Current once that has every table which an entry up to an index has committed.
func (m *Mirror) Await(ctx context.Context, index metadata.Index) (*Catalogue, error) {
	if _, ok := m.reached.Await(ctx, func(reached metadata.Index) bool { return reached >= index }); !ok {
		return nil, fmt.Errorf("%w: %w", errNoCatalogue, ctx.Err())
	}
	return m.Current()
}

// Open returns the catalogue of any list of tables, and fetches those that it lacks. The caller must release it.
func (m *Mirror) Open(ctx context.Context, bucket metadata.Bucket) (*Catalogue, error) {
	c := &Catalogue{Bucket: bucket, mirror: m, users: 1}
	for _, t := range bucket.Tables {
		f, err := m.use(ctx, t)
		if err != nil {
			c.Release()
			return nil, fmt.Errorf("fetch %s: %w", Key(Tables, t.ID), err)
		}
		c.files, c.stack = append(c.files, f), append(c.stack, f.File)
	}
	return c, nil
}

func (m *Mirror) use(ctx context.Context, t metadata.Table) (*mirrored, error) {
	if f := m.useOpen(t.ID); f != nil {
		return f, nil
	}
	select {
	case m.opening <- struct{}{}:
		defer func() { <-m.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if f := m.useOpen(t.ID); f != nil {
		return f, nil
	}
	if f, err := m.open(ctx, t); !errors.As(err, new(*table.Damage)) && !errors.Is(err, syscall.EIO) {
		return f, err
	}
	if err := m.fetch(ctx, t); err != nil {
		return nil, errors.Join(err, m.fs.Remove(fileOf(t.ID)))
	}
	return m.open(ctx, t)
}

func (m *Mirror) useOpen(id metadata.ObjectID) *mirrored {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.files[id]
	if f != nil {
		f.users++
	}
	return f
}

func (m *Mirror) open(ctx context.Context, t metadata.Table) (*mirrored, error) {
	file, err := table.OpenFile(ctx, m.fs, fileOf(t.ID), infoOf(t))
	if err != nil {
		return nil, err
	}
	f := &mirrored{File: file, id: t.ID, users: 1}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[t.ID] = f
	return f, nil
}

func (m *Mirror) fetch(ctx context.Context, t metadata.Table) error {
	body, err := m.bucket.Get(ctx, Key(Tables, t.ID), 0, t.Bytes)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := m.fs.Remove(fileOf(t.ID)); err != nil {
		return err
	}
	file, err := m.fs.Create(fileOf(t.ID))
	if err != nil {
		return err
	}
	_, err = io.CopyN(io.NewOffsetWriter(file, 0), body, t.Bytes)
	return cmp.Or(err, file.Close())
}

// distrust has every copy checked again by the next Follow.
func (m *Mirror) distrust() {
	m.mu.Lock()
	clear(m.files)
	m.mu.Unlock()
	m.reached.Set(0)
}

func (m *Mirror) release(c *Catalogue) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c.users--
	if c.users == 0 {
		m.releaseFiles(c.files...)
	}
}

// releaseFiles deletes under the lock, so that nobody opens a file that is about to go.
func (m *Mirror) releaseFiles(files ...*mirrored) {
	for _, f := range files {
		f.users--
		if f.users > 0 {
			continue
		}
		_ = f.Close() // it was only read
		if m.files[f.id] == f && !m.closed {
			delete(m.files, f.id)
			_ = m.fs.Remove(fileOf(f.id)) // the next start tries again
		}
	}
}

// Close keeps the copies for the next start. A catalogue that is in use lasts until it is released.
func (m *Mirror) Close() {
	m.mu.Lock()
	current := m.current
	m.current, m.closed = nil, true
	m.mu.Unlock()
	if current != nil {
		current.Release()
	}
}

// Draft is a table that is in the bucket, and that no image names yet.
type Draft struct {
	metadata.Table
	mirror *Mirror
	file   *mirrored
}

// Upload puts some rows into a new table. It returns nil if there are none. The caller must release the draft.
func (m *Mirror) Upload(
	ctx context.Context, id metadata.ObjectID, expectedBytes int64, rows table.Source,
) (*Draft, error) {
	d := &Draft{Table: metadata.Table{ID: id}, mirror: m}
	var err error
	d.Bytes, err = table.WriteFile(m.fs, fileOf(id), infoOf(d.Table).ID, expectedBytes, rows)
	if err != nil || d.Bytes == 0 {
		return nil, err
	}
	d.file, err = m.open(ctx, d.Table)
	if err != nil {
		return nil, errors.Join(err, m.fs.Remove(fileOf(id)))
	}
	if err := PutVerified(ctx, m.bucket, Key(Tables, id), d.file, d.Bytes); err != nil {
		d.Release()
		return nil, err
	}
	return d, nil
}

// Release deletes the local copy, unless a catalogue has come to use it. The draft may be nil.
func (d *Draft) Release() {
	if d != nil {
		d.mirror.mu.Lock()
		defer d.mirror.mu.Unlock()
		d.mirror.releaseFiles(d.file)
	}
}
