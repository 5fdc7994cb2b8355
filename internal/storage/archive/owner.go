package archive

import (
	"context"
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/object"
)

const (
	kindOwner   envelope.Kind = 2
	ownerFormat               = owners + "%08x"
	// maxOwnerBytes leaves room for the fields of later releases.
	maxOwnerBytes = 4 << 10
)

// Owner is a claim to a bucket. Only one can be made for each incarnation, and the latest holds. None is ever deleted.
type Owner struct {
	Incarnation metadata.Incarnation // 0 if nobody has claimed the bucket
	Cluster     kafka.UUID
}

func ownerKey(incarnation metadata.Incarnation) string { return fmt.Sprintf(ownerFormat, incarnation) }

// Claim stores the claim. It returns object.ErrExists if its incarnation has one, which may be an equal one.
func (o Owner) Claim(ctx context.Context, bucket object.Store) error {
	return bucket.PutIfAbsent(ctx, ownerKey(o.Incarnation), envelope.Seal(kindOwner, 0, o.Cluster[:]))
}

// FindOwner returns the claim that holds.
func FindOwner(ctx context.Context, bucket object.Store) (o Owner, _ error) {
	for info, err := range bucket.List(ctx, owners) {
		if err != nil {
			return Owner{}, err
		}
		var n metadata.Incarnation
		if _, err := fmt.Sscanf(info.Key, ownerFormat, &n); err == nil && ownerKey(n) == info.Key {
			o.Incarnation = max(o.Incarnation, n)
		}
	}
	if o.Incarnation == 0 {
		return o, nil
	}
	return readOwner(ctx, bucket, o.Incarnation)
}

// Stands reports whether the bucket has this very claim, be it superseded or not.
func (o Owner) Stands(ctx context.Context, bucket object.Store) (bool, error) {
	stored, err := readOwner(ctx, bucket, o.Incarnation)
	if errors.Is(err, object.ErrNotFound) {
		return false, nil
	}
	return stored == o, err
}

func readOwner(ctx context.Context, bucket object.Store, incarnation metadata.Incarnation) (Owner, error) {
	o := Owner{Incarnation: incarnation}
	sealed, err := getWhole(ctx, bucket, ownerKey(o.Incarnation), maxOwnerBytes)
	if err != nil {
		return Owner{}, err
	}
	body, err := envelope.OpenAs(kindOwner, 0, sealed)
	if err != nil || len(body) < len(o.Cluster) {
		return Owner{}, fmt.Errorf("%s is damaged", ownerKey(o.Incarnation))
	}
	o.Cluster = kafka.UUID(body)
	return o, nil
}

// Superseded reports whether a restore has claimed the bucket after an incarnation. It takes one request.
func Superseded(ctx context.Context, bucket object.Store, incarnation metadata.Incarnation) (bool, error) {
	_, err := getWhole(ctx, bucket, ownerKey(incarnation+1), maxOwnerBytes)
	if errors.Is(err, object.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
