// Package object reaches the bucket of tiered storage: an S3 server, or a folder that all nodes share.
//
// Every call ends in bounded time, after a few retries of its own. An error other than those declared here may pass,
// and leaves a write's outcome open: the object may still appear later.
package object

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"
)

// Store is a flat set of objects. It is safe for concurrent use.
//
// A key is a path such as "a/b/c", relative to the store's URL. No part of it is empty or starts with a dot, and no
// key is the folder of another.
type Store interface {
	// Put stores the first size bytes of body, in place of any object with that key. When it returns nil the object
	// is durable, and a server has checked it against a checksum. The body is not read after Put has returned.
	Put(ctx context.Context, key string, body io.ReaderAt, size int64) error
	// PutIfAbsent is Put, but fails with [ErrExists] if the key is taken. Of several callers one wins. After a lost
	// reply the winner is told by the body, so each caller's must differ.
	PutIfAbsent(ctx context.Context, key string, body []byte) error
	// Get reads length bytes from a position, or with a negative length all from there on, in one request. It fails
	// with [ErrNotFound] if there is no such key. A body that ends early gives an error, never a clean EOF. Where
	// the object is too short for the range, that is [io.ErrUnexpectedEOF], from Get or from a read.
	// A length of 0 makes no request. The context also governs the reads.
	Get(ctx context.Context, key string, from, length int64) (io.ReadCloser, error)
	// List yields the objects whose keys start with prefix, in key order. An incomplete listing ends in an error.
	List(ctx context.Context, prefix string) iter.Seq2[Info, error]
	// Delete removes any number of objects. An absent key is fine. After an error, some may be gone.
	Delete(ctx context.Context, keys []string) error
	// String returns the URL, which holds no secret.
	String() string
}

// Info describes an object.
type Info struct {
	Key      string
	Size     int64
	Modified time.Time // by the server's clock
}

var (
	// ErrNotFound says that the store is there, and has no object with a key.
	ErrNotFound = errors.New("no such object")
	// ErrExists says that a key is taken.
	ErrExists = errors.New("the object exists")
	// ErrRefused marks what no retry cures: wrong or missing credentials, no such bucket, no permission or a wrong
	// region. The text of an error that it marks is one sentence, with cause and remedy.
	ErrRefused = errors.New("the bucket refuses")
)

// maxKeyBytes leaves room for the longest prefix within S3's limit of 1,024.
const maxKeyBytes = 500

// CheckKey refuses a key that not every store could hold.
func CheckKey(key string) error {
	if len(key) > maxKeyBytes || !fs.ValidPath(key) || strings.Contains("/"+key, "/.") {
		return fmt.Errorf("%q cannot be the key of an object", key)
	}
	return nil
}

func checkKeys(keys []string) error {
	for _, key := range keys {
		if err := CheckKey(key); err != nil {
			return err
		}
	}
	return nil
}
