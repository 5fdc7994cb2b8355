package object

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	fileMode   = 0o640
	folderMode = 0o750

	// slowestWrite is the bytes a second below which a write counts as stalled.
	slowestWrite = 256 << 10
)

// folder is a [Store] with a file for each object. It is written as a draft, synced, and only then given its name.
type folder struct{ *share }

func newFolder(root string, limits limits) folder {
	return folder{&share{root: root, stall: limits.stall, calls: make(chan struct{}, maxCalls)}}
}

func (f folder) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	return f.write(ctx, key, body, size, (*os.Root).Rename)
}

func (f folder) PutIfAbsent(ctx context.Context, key string, body []byte) error {
	return f.write(ctx, key, bytes.NewReader(body), int64(len(body)), linkOnce)
}

// linkOnce gives a draft a name that nothing else has.
func linkOnce(root *os.Root, draft, key string) error {
	err := root.Link(draft, key)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// NFS repeats a call whose reply was lost, and the repeat finds the link of the first.
	ours, draftErr := root.Stat(draft)
	named, keyErr := root.Stat(key)
	if err := errors.Join(draftErr, keyErr); err != nil || os.SameFile(ours, named) {
		return err
	}
	return ErrExists
}

func (f folder) write(
	ctx context.Context, key string, body io.ReaderAt, size int64, name func(root *os.Root, draft, key string) error,
) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	lent := &loan{body: body}
	defer lent.recall()
	patience := f.stall + time.Duration(size/slowestWrite)*time.Second
	err := f.within(ctx, patience, func(root *os.Root) error {
		if err := f.prepareDrafts(root); err != nil {
			return err
		}
		draft := path.Join(draftsFolder, rand.Text())
		defer root.Remove(draft) //nolint:errcheck // it has been renamed, or a sweep will find it
		if err := writeSynced(root, draft, io.NewSectionReader(lent, 0, size)); err != nil {
			return err
		}
		if err := root.MkdirAll(path.Dir(key), folderMode); err != nil {
			return err
		}
		if err := name(root, draft, key); err != nil {
			return err
		}
		return syncParents(root, key)
	})
	return f.explain("write", key, err)
}

func writeSynced(root *os.Root, name string, body *io.SectionReader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	err = copyAll(file, body)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// syncParents syncs every folder above the keys, since another writer may have made one and not synced it yet.
func syncParents(root *os.Root, keys ...string) error {
	synced := map[string]bool{}
	for _, key := range keys {
		for dir := path.Dir(key); !synced[dir]; dir = path.Dir(dir) {
			synced[dir] = true
			file, err := root.Open(dir)
			if err != nil {
				return err
			}
			if err := errors.Join(file.Sync(), file.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f folder) Get(ctx context.Context, key string, from, length int64) (io.ReadCloser, error) {
	if body, settled, err := getEmpty(key, from, length); settled {
		return body, err
	}
	var file *os.File // if the call is given up, the garbage collector closes it
	var size int64
	err := f.do(ctx, func(root *os.Root) (err error) {
		file, size, err = openObject(root, key)
		return err
	})
	if err != nil {
		return nil, f.explain("read", key, err)
	}
	body := &sharedFile{ctx: ctx, share: f.share, file: file, position: from}
	if from > 0 && from >= size {
		return nil, errors.Join(errPastEnd(f.urlOf(key), from), body.Close())
	}
	if length < 0 {
		length = size - from
	}
	return &exactBody{body, f.urlOf(key), length}, nil
}

func openObject(root *os.Root, key string) (file *os.File, size int64, err error) {
	file, err = root.Open(key)
	if isAbsent(err) {
		return nil, 0, ErrNotFound
	}
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = ErrNotFound
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (f folder) List(ctx context.Context, prefix string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		if _, err := f.walk(ctx, "", prefix, yield); err != nil {
			yield(Info{}, f.explain("list", prefix, err))
		}
	}
}

// walk yields the objects with a prefix below dir, which is empty or ends in a slash. It reports whether to go on.
func (f folder) walk(ctx context.Context, dir, prefix string, yield func(Info, error) bool) (bool, error) {
	entries, err := f.entries(ctx, dir, prefix)
	if err != nil {
		return false, err
	}
	for _, entry := range entries {
		var more bool
		if strings.HasSuffix(entry.Key, "/") {
			more, err = f.walk(ctx, entry.Key, prefix, yield)
		} else {
			more = yield(entry, nil)
		}
		if !more {
			return false, err
		}
	}
	return true, nil
}

// entries returns the files and folders in dir that can hold keys with a prefix. A folder's key ends in a slash,
// which sorts it where the keys inside it belong.
func (f folder) entries(ctx context.Context, dir, prefix string) ([]Info, error) {
	var opened *os.File
	err := f.do(ctx, func(root *os.Root) (err error) {
		f.sweepDrafts(root)
		opened, err = root.Open(path.Clean(dir))
		return err
	})
	if err != nil {
		return nil, err
	}
	defer f.discard(opened)
	var entries []Info
	for {
		var page []fs.FileInfo
		err := f.wait(ctx, f.stall, func() (err error) {
			page, err = opened.Readdir(pageKeys)
			return err
		})
		if errors.Is(err, io.EOF) {
			slices.SortFunc(entries, func(a, b Info) int { return strings.Compare(a.Key, b.Key) })
			return entries, nil
		}
		if err != nil {
			return nil, err
		}
		for _, file := range page {
			key := dir + file.Name()
			switch {
			case CheckKey(key) != nil:
			case file.IsDir() && (strings.HasPrefix(key, prefix) || strings.HasPrefix(prefix, key+"/")):
				entries = append(entries, Info{Key: key + "/"})
			case file.Mode().IsRegular() && strings.HasPrefix(key, prefix):
				entries = append(entries, Info{key, file.Size(), file.ModTime()})
			}
		}
	}
}

// deleteStep is how many files go within one limit on waiting.
const deleteStep = 32

func (f folder) Delete(ctx context.Context, keys []string) error {
	if err := checkKeys(keys); err != nil {
		return err
	}
	for step := range slices.Chunk(slices.Clone(keys), deleteStep) {
		if err := f.do(ctx, func(root *os.Root) error { return removeSynced(root, step) }); err != nil {
			return f.explain("delete in", "", err)
		}
	}
	return nil
}

func removeSynced(root *os.Root, keys []string) error {
	var removed []string
	for _, key := range keys {
		info, err := root.Lstat(key)
		if isAbsent(err) || err == nil && info.IsDir() {
			continue
		}
		if err := root.Remove(key); err != nil && !isAbsent(err) {
			return err
		}
		removed = append(removed, key)
	}
	return syncParents(root, removed...)
}

func (f folder) String() string { return "file://" + f.root }

func (f folder) urlOf(key string) string { return f.String() + "/" + key }

// explain says what was tried, and marks what no retry cures.
func (f folder) explain(action, key string, err error) error {
	switch {
	case err == nil || errors.Is(err, ErrRefused):
		return err
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS):
		return refusef("cannot %s %s (%v); let the user that runs Partita read and write all of that folder",
			action, f.urlOf(key), err)
	default:
		return fmt.Errorf("%s %s: %w", action, f.urlOf(key), err)
	}
}
