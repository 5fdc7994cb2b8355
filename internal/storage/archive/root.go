package archive

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/object"
)

const (
	kindRoot envelope.Kind = 1
	// maxRootBytes is many times the metadata of a million partitions.
	maxRootBytes = 1 << 30
	rootFormat   = roots + "%08x-%016x-%016x"
)

// RootName is what the key of a root tells. Keys sort from the oldest root to the newest.
type RootName struct {
	Incarnation metadata.Incarnation
	Index       metadata.Index // of its image
	Written     kafka.Timestamp
}

// Key returns the root's.
func (n RootName) Key() string { return fmt.Sprintf(rootFormat, n.Incarnation, n.Index, n.Written) }

// Root is all that a restore needs, beside the tables and packs that it names.
type Root struct {
	Cluster kafka.UUID
	// RestoresTo is a time before which every acknowledged record is in those packs. It is zero if none is known.
	RestoresTo time.Time
	Image      *metadata.Image
}

// Put stores the root.
func (r *Root) Put(ctx context.Context, bucket object.Store, now time.Time) error {
	var ms int64
	if !r.RestoresTo.IsZero() {
		ms = r.RestoresTo.UnixMilli()
	}
	body := be.AppendUint64(append([]byte(nil), r.Cluster[:]...), uint64(ms))
	sealed := envelope.Seal(kindRoot, 0, append(body, r.Image.Snapshot()...))
	name := RootName{r.Image.Bucket().Incarnation, r.Image.Index(), kafka.TimestampOf(now)}
	return bucket.Put(ctx, name.Key(), bytes.NewReader(sealed), int64(len(sealed)))
}

// Roots lists the bucket's, oldest first.
func Roots(ctx context.Context, bucket object.Store) (names []RootName, _ error) {
	for info, err := range bucket.List(ctx, roots) {
		if err != nil {
			return nil, err
		}
		var n RootName
		_, err = fmt.Sscanf(info.Key, rootFormat, &n.Incarnation, &n.Index, &n.Written)
		if err == nil && n.Key() == info.Key {
			names = append(names, n)
		}
	}
	return names, nil
}

// Get reads a root.
func (n RootName) Get(ctx context.Context, bucket object.Store) (*Root, error) {
	sealed, err := getWhole(ctx, bucket, n.Key(), maxRootBytes)
	if err != nil {
		return nil, err
	}
	r, err := decodeRoot(sealed)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", n.Key(), err)
	}
	return r, nil
}

func decodeRoot(sealed []byte) (*Root, error) {
	body, err := envelope.OpenAs(kindRoot, 0, sealed)
	if err != nil {
		return nil, err
	}
	const atTime, atImage = 16, 16 + 8
	if len(body) < atImage {
		return nil, envelope.ErrDamaged
	}
	r := &Root{Cluster: kafka.UUID(body)}
	if ms := int64(be.Uint64(body[atTime:])); ms != 0 {
		r.RestoresTo = time.UnixMilli(ms)
	}
	r.Image, err = metadata.DecodeSnapshot(body[atImage:])
	return r, err
}

func getWhole(ctx context.Context, bucket object.Store, key string, maxBytes int64) ([]byte, error) {
	body, err := bucket.Get(ctx, key, 0, -1)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(io.LimitReader(body, maxBytes))
}
