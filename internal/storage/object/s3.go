package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/partita-log/partita/internal/config"
)

// s3 is a [Store] in a bucket of an S3 server. The library signs and parses; retries and limits are here.
type s3 struct {
	client  *minio.Core
	keyring *keyring
	limits  limits

	bucket, prefix string
	server         string // for messages
}

func newS3(remote config.Remote, location config.Location, limits limits) (Store, error) {
	server, err := remote.Server()
	if err != nil {
		return nil, fmt.Errorf("remote.storage.endpoint %w", err)
	}
	server = cmp.Or(server, &url.URL{Scheme: "https", Host: "s3.amazonaws.com"})
	transport, err := newTransport(limits.stall)
	if err != nil {
		return nil, err
	}
	keyring := newKeyring(transport, limits.stall)
	client, err := minio.NewCore(server.Host, &minio.Options{
		Creds: keyring.signing, Secure: server.Scheme == "https", Region: remote.Region,
		Transport: checkedListings{transport}, MaxRetries: 1,
	})
	if err != nil {
		return nil, refusef("remote.storage.endpoint cannot be %s (%v); give the address of an S3 server", server, err)
	}
	client.SetS3EnableDualstack(false) // a VPC's endpoint for S3 serves the plain names
	return &s3{
		client: client, keyring: keyring, limits: limits,
		bucket: location.Bucket, prefix: location.Prefix, server: server.Scheme + "://" + server.Host,
	}, nil
}

func (s *s3) String() string { return strings.TrimSuffix(s.urlOf(""), "/") }

func (s *s3) urlOf(key string) string { return "s3://" + s.bucket + "/" + s.prefix + key }

// retry makes a request until it has an answer, or has used up its attempts.
func (s *s3) retry(ctx context.Context, act action, key string, request func() error) error {
	pause, refusedBefore := s.limits.backoff, false
	for attempt := 1; ; attempt++ {
		err := s.keyring.ready(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		}
		if err == nil {
			err = s.explain(act, key, request())
		}
		refused := errors.Is(err, ErrRefused)
		switch {
		case err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrExists) || errors.As(err, new(final)):
			return err
		case ctx.Err() != nil:
			return fmt.Errorf("%s %s: %w", act.verb, s.urlOf(key), ctx.Err())
		case attempt == s.limits.attempts || refused && refusedBefore:
			return err
		case refused: // the credentials may have been replaced, or the reply may have taught the client the region
			refusedBefore = true
			s.keyring.doubt()
			continue
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
		}
		pause *= 4
	}
}

func (s *s3) Get(ctx context.Context, key string, from, length int64) (io.ReadCloser, error) {
	if body, settled, err := getEmpty(key, from, length); settled {
		return body, err
	}
	var options minio.GetObjectOptions
	if length > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-%d", from, from+length-1))
	} else if from > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	var body io.ReadCloser
	err := s.retry(ctx, reading, key, func() error {
		got, info, header, err := s.client.GetObject(ctx, s.bucket, s.prefix+key, options)
		if isPastEnd(err) {
			return final{errPastEnd("the object", from)}
		}
		if err != nil {
			return err
		}
		// A server that ignored the range would send good bytes of the wrong place.
		misplaced := from > 0 && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", from))
		if misplaced || length < 0 && info.Size < 0 {
			got.Close()
			return errors.New("the reply does not state the range that was asked for")
		}
		if length < 0 {
			length = info.Size
		}
		body = &exactBody{got, s.urlOf(key), length}
		return nil
	})
	return body, err
}

func (s *s3) List(ctx context.Context, prefix string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		options := minio.ListObjectsOptions{Prefix: s.prefix + prefix, Recursive: true, FetchOwner: new(false)}
		// Attempts count from the last key that arrived, so a long listing outlasts a fault on each page.
		for complete := false; !complete; {
			err := s.retry(ctx, listing, prefix, func() error {
				before := options.StartAfter
				err := s.listFrom(ctx, &options, yield)
				complete = err == nil
				if options.StartAfter != before && !errors.As(err, new(final)) {
					return nil
				}
				return err
			})
			if err != nil {
				yield(Info{}, err)
				return
			}
		}
	}
}

// listFrom yields the keys after options.StartAfter, and moves that along. It returns nil if no more are wanted.
func (s *s3) listFrom(ctx context.Context, options *minio.ListObjectsOptions, yield func(Info, error) bool) error {
	for listed := range s.client.ListObjectsIter(ctx, s.bucket, *options) {
		if listed.Err != nil {
			return listed.Err
		}
		if listed.Key <= options.StartAfter || !strings.HasPrefix(listed.Key, options.Prefix) {
			return final{fmt.Errorf("the server lists %q after %q, out of order", listed.Key, options.StartAfter)}
		}
		options.StartAfter = listed.Key
		// Other keys, such as the folder markers that consoles make, are not objects of this store.
		key := strings.TrimPrefix(listed.Key, s.prefix)
		if CheckKey(key) == nil && !yield(Info{key, listed.Size, listed.LastModified}, nil) {
			return nil
		}
	}
	return ctx.Err() // the library ends a cancelled listing as if it were complete
}

func (s *s3) Delete(ctx context.Context, keys []string) error {
	if err := checkKeys(keys); err != nil {
		return err
	}
	var failure error
	for batch := range slices.Chunk(keys, pageKeys) {
		left := make(map[string]bool, len(batch))
		for _, key := range batch {
			left[s.prefix+key] = true
		}
		asked := len(left)
		err := s.retry(ctx, deleting, "", func() error { return s.deleteBatch(ctx, left) })
		if len(left) == asked {
			return err
		}
		failure = cmp.Or(failure, err) // an object that is locked keeps no later batch from going
	}
	return failure
}

// deleteBatch makes one request, and drops from left each key that the server says is gone.
func (s *s3) deleteBatch(ctx context.Context, left map[string]bool) error {
	var batch []minio.ObjectInfo
	for key := range left {
		batch = append(batch, minio.ObjectInfo{Key: key})
	}
	results, err := s.client.RemoveObjectsWithIter(ctx, s.bucket, slices.Values(batch), minio.RemoveObjectsOptions{})
	if err != nil {
		return err
	}
	for result := range results {
		if result.Err == nil || isNoSuchKey(result.Err) {
			delete(left, result.ObjectName)
		} else if err == nil {
			err = result.Err
		}
	}
	if err == nil && len(left) > 0 {
		return fmt.Errorf("the server did not confirm the deletion of %d objects", len(left))
	}
	return err
}
