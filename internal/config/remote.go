package config

import (
	"errors"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/lazy"
)

// Remote is the broker settings of tiered storage.
type Remote struct {
	URL                   string        // remote.storage.url; empty is off
	Endpoint              string        // remote.storage.endpoint; empty is Amazon's
	Region                string        // remote.storage.region; empty is unknown
	UploadInterval        time.Duration // remote.storage.upload.interval.ms
	PackBytes             int64         // remote.storage.pack.bytes
	CacheBytes            int64         // remote.storage.cache.bytes
	GarbageDelay          time.Duration // remote.storage.garbage.delay.ms
	DeletedTopicRetention time.Duration // remote.storage.deleted.topic.retention.ms
}

// Location is what remote.storage.url names: a bucket or a folder.
type Location struct {
	Bucket string
	Prefix string // of all keys in the bucket: empty, or ending in a slash
	Folder string // absolute
}

// S3 allows keys of 1,024 bytes, and the rest is for Partita's own part.
const maxPrefixBytes = 512

// These errors quote nothing, since a mistaken address may hold a secret.
var (
	errRemoteLogin = errors.New("holds a login or parameters, which clients that read settings would see; " +
		"give credentials as to any AWS tool, such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	errRemoteForm = errors.New("must be s3://BUCKET, s3://BUCKET/PREFIX or file:///ABSOLUTE/PATH; " +
		"a server's address goes in " + remoteEndpointName)
	errBucketName = errors.New("must name a bucket of 3 to 63 letters, digits, dots and dashes; " +
		"a server's address goes in " + remoteEndpointName)
	errPrefix       = errors.New("must have a prefix of at most 512 bytes, in which no part is empty or only dots")
	errEndpointForm = errors.New("must be an address such as https://s3.example.com:9000, without a bucket or path")

	bucketName = lazy.Regexp(`^[A-Za-z0-9][\w.-]{1,61}[A-Za-z0-9]$`)
	regionName = lazy.Regexp(`^[\w.-]{0,64}$`)
)

// Location reads the URL. Its error completes the setting's name.
func (r Remote) Location() (Location, error) {
	address, err := url.Parse(r.URL)
	isFile := err == nil && address.Scheme == "file" && address.User == nil
	switch {
	case strings.Contains(r.URL, "?"), strings.Contains(r.URL, "@") && !isFile:
		return Location{}, errRemoteLogin
	case err != nil || strings.Contains(r.URL, "#"):
		return Location{}, errRemoteForm
	case isFile && address.Host == "" && filepath.IsAbs(address.Path):
		return Location{Folder: filepath.Clean(address.Path)}, nil
	case address.Scheme != "s3":
		return Location{}, errRemoteForm
	case !bucketName().MatchString(address.Host):
		return Location{}, errBucketName
	}
	prefix := strings.Trim(address.Path, "/")
	switch {
	case prefix == "":
		return Location{Bucket: address.Host}, nil
	case len(prefix) > maxPrefixBytes || prefix == "." || !fs.ValidPath(prefix):
		return Location{}, errPrefix
	}
	return Location{Bucket: address.Host, Prefix: prefix + "/"}, nil
}

// Server reads the endpoint, and returns nil for Amazon's. Its error completes the setting's name.
func (r Remote) Server() (*url.URL, error) {
	address, err := url.Parse(r.Endpoint)
	switch {
	case r.Endpoint == "":
		return nil, nil
	case strings.ContainsAny(r.Endpoint, "@?"):
		return nil, errRemoteLogin
	case err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https":
		return nil, errEndpointForm
	case strings.Trim(address.Path, "/") != "" || address.Fragment != "":
		return nil, errEndpointForm
	}
	return address, nil
}

// settleRemote checks the bucket's address, and has Kafka's switch report whether there is one.
func (s *Static) settleRemote(set assigned) error {
	address, endpoint, region := set[remoteURLName], set[remoteEndpointName], set[remoteRegionName]
	remote := Remote{URL: address.Value, Endpoint: endpoint.Value}
	if _, err := remote.Server(); err != nil {
		return endpoint.errorf("%s %w", endpoint.Name, err)
	}
	if !regionName().MatchString(region.Value) {
		return region.errorf("%s must be a name such as eu-west-1", region.Name)
	}
	if remote.URL == "" {
		delete(s.values, remoteSystemName)
		return nil
	}
	s.values[remoteSystemName] = "true"
	location, err := remote.Location()
	dataDir := strings.Trim(set.dataDir().Value, ",")
	switch system := set[remoteSystemName]; {
	case err != nil:
		return address.errorf("%s %w", address.Name, err)
	case system.Value == "false":
		return system.errorf("%s is false, but %s names a bucket; remove one of them", system.Name, address.Name)
	case location.Folder != "" && (isWithin(location.Folder, dataDir) || isWithin(dataDir, location.Folder)):
		return address.errorf("%s overlaps the data directory %s, and would be lost with it; name a folder elsewhere",
			address.Name, quote(dataDir))
	}
	return nil
}

// isWithin reports whether a path is a folder or lies inside it.
func isWithin(path, folder string) bool {
	relative, err := filepath.Rel(realPath(folder), realPath(path))
	return err == nil && filepath.IsLocal(relative)
}

// realPath follows the links in as much of a path as exists.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}
