package object

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"

	"github.com/minio/minio-go/v7"
)

// maxParts is S3's limit for one object.
const maxParts = 10_000

// Content-MD5 is the one checksum that every server checks. It is signed, so a SHA-256 of the body would add nothing.
var putOptions = minio.PutObjectOptions{DisableContentSha256: true}

func (s *s3) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	lent := &loan{body: body} // net/http may read on after it has the reply
	defer lent.recall()
	if size > s.limits.singlePutBytes {
		return s.putInParts(ctx, key, lent, size)
	}
	return s.send(ctx, key, io.NewSectionReader(lent, 0, size), func(body *io.SectionReader, sum string) error {
		return s.putOnce(ctx, key, body, sum, putOptions)
	})
}

func (s *s3) PutIfAbsent(ctx context.Context, key string, body []byte) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	lent := &loan{body: bytes.NewReader(body)}
	defer lent.recall()
	options, attempts := putOptions, 0
	options.SetMatchETagExcept("*")
	err := s.send(ctx, key, io.NewSectionReader(lent, 0, int64(len(body))),
		func(body *io.SectionReader, sum string) error {
			attempts++
			return s.putOnce(ctx, key, body, sum, options)
		})
	if !errors.Is(err, ErrExists) || attempts == 1 {
		return err
	}
	// The key may have been taken by an earlier attempt, whose reply was lost.
	switch ours, readErr := s.holds(ctx, key, body); {
	case readErr != nil:
		return fmt.Errorf("cannot tell who wrote %s: %s", s.urlOf(key), readErr.Error()) // which is no answer to this
	case ours:
		return nil
	default:
		return err
	}
}

func (s *s3) holds(ctx context.Context, key string, want []byte) (bool, error) {
	body, err := s.Get(ctx, key, 0, -1)
	if err != nil {
		return false, err
	}
	defer body.Close()
	got, err := io.ReadAll(io.LimitReader(body, int64(len(want))+1))
	return bytes.Equal(got, want), err
}

// send hashes a body once, and gives it from its start to each attempt.
func (s *s3) send(
	ctx context.Context, key string, body *io.SectionReader, attempt func(body *io.SectionReader, sum string) error,
) error {
	hash := md5.New()
	if err := copyAll(hash, body); err != nil {
		return fmt.Errorf("write %s: %w", s.urlOf(key), err)
	}
	sum := base64.StdEncoding.EncodeToString(hash.Sum(nil))
	return s.retry(ctx, writing, key, func() error { return attempt(rewound(body), sum) })
}

func (s *s3) putOnce(
	ctx context.Context, key string, body *io.SectionReader, sum string, options minio.PutObjectOptions,
) error {
	info, err := s.client.PutObject(ctx, s.bucket, s.prefix+key, body, body.Size(), sum, "", options)
	if err == nil && info.ETag == "" {
		return s.notS3("200 without an ETag") // any web server may say 200
	}
	return err
}

func (s *s3) putInParts(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	var upload string
	err := s.retry(ctx, writing, key, func() (err error) {
		upload, err = s.client.NewMultipartUpload(ctx, s.bucket, s.prefix+key, putOptions)
		return err
	})
	if err != nil {
		return err
	}
	if err := s.sendParts(ctx, key, upload, body, size); err != nil {
		// Parts are billed, and no listing of objects shows them.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.limits.stall)
		defer cancel()
		_ = s.client.AbortMultipartUpload(ctx, s.bucket, s.prefix+key, upload)
		return err
	}
	return nil
}

func (s *s3) sendParts(ctx context.Context, key, upload string, body io.ReaderAt, size int64) error {
	var parts []minio.CompletePart
	partBytes := max(s.limits.partBytes, (size+maxParts-1)/maxParts)
	for from := int64(0); from < size; from += partBytes {
		part := minio.CompletePart{PartNumber: len(parts) + 1}
		section := io.NewSectionReader(body, from, min(partBytes, size-from))
		err := s.send(ctx, key, section, func(body *io.SectionReader, sum string) error {
			options := minio.PutObjectPartOptions{Md5Base64: sum, DisableContentSha256: true}
			stored, err := s.client.PutObjectPart(
				ctx, s.bucket, s.prefix+key, upload, part.PartNumber, body, body.Size(), options)
			part.ETag = stored.ETag
			return err
		})
		if err != nil {
			return err
		}
		parts = append(parts, part)
	}
	return s.retry(ctx, writing, key, func() error {
		_, err := s.client.CompleteMultipartUpload(ctx, s.bucket, s.prefix+key, upload, parts, putOptions)
		return err
	})
}
