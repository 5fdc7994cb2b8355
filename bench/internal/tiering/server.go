package tiering

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const (
	uploadInterval = 2 * time.Second
	directReaders  = 8
	urlSetting     = "remote.storage.url"
)

// server is SeaweedFS in a folder of its own.
type server struct {
	*broker.S3
	dir string
}

// startServer also puts its credentials into the environment, for the brokers.
func startServer(ctx context.Context, parent string) (s *server, err error) {
	for _, variable := range broker.S3Environment() {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return nil, err
		}
	}
	fmt.Fprintln(os.Stderr, "starting SeaweedFS")
	s = &server{dir: filepath.Join(parent, "s3")}
	s.S3, err = broker.StartS3(ctx, s.dir)
	return s, err
}

func (s *server) remove() {
	s.Close()
	os.RemoveAll(s.dir)
}

// mode is Partita with an empty bucket, and with topics that are offloaded as soon as it has them.
func (s *server) mode(name string) rig.Mode {
	settings := s.Settings(rand.Text())
	settings["remote.storage.upload.interval.ms"] = fmt.Sprint(uploadInterval.Milliseconds())
	return rig.Mode{
		Name: name, Settings: settings,
		TopicSettings: map[string]string{"remote.storage.enable": "true", localRetention: "1"},
	}
}

// readSpeed reads all packs of a mode without a broker, and returns the MB/s.
func (s *server) readSpeed(ctx context.Context, m rig.Mode) (float64, error) {
	client, err := minio.NewCore(strings.TrimPrefix(s.Endpoint, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(broker.S3AccessKey, broker.S3SecretKey, ""), Region: "us-east-1",
	})
	if err != nil {
		return 0, err
	}
	prefix := strings.TrimPrefix(m.Settings[urlSetting], "s3://"+broker.S3Bucket+"/") + "/packs/"
	var keys []string
	for pack := range client.ListObjectsIter(ctx, broker.S3Bucket, minio.ListObjectsOptions{
		Prefix: prefix, Recursive: true,
	}) {
		if pack.Err != nil {
			return 0, pack.Err
		}
		keys = append(keys, pack.Key)
	}
	if len(keys) == 0 {
		return 0, errors.New("the bucket has nothing under " + prefix)
	}
	var read atomic.Int64
	var readers errgroup.Group
	readers.SetLimit(directReaders)
	began := time.Now()
	for _, key := range keys {
		readers.Go(func() error {
			body, _, _, err := client.GetObject(ctx, broker.S3Bucket, key, minio.GetObjectOptions{})
			if err != nil {
				return err
			}
			defer body.Close()
			// io.Discard by itself would read 8 KiB at a time, and so lower the baseline.
			n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, body, make([]byte, 1<<20))
			read.Add(n)
			return err
		})
	}
	err = readers.Wait()
	return float64(read.Load()) / 1e6 / time.Since(began).Seconds(), err
}
