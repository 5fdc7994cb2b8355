package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

func TestRemoteLocations(t *testing.T) {
	for address, want := range map[string]Location{
		"s3://logs":             {Bucket: "logs"},
		"s3://logs/":            {Bucket: "logs"},
		"S3://my.logs/a/b c/":   {Bucket: "my.logs", Prefix: "a/b c/"},
		"file:///mnt/me@share/": {Folder: "/mnt/me@share"},
	} {
		remote := brokerWith(t, remoteURLName+"="+address).Remote
		testutil.Equal(t, testutil.Get(remote.Location()), want)
	}
}

func TestRemoteRefusals(t *testing.T) {
	data, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	testutil.Must(t, os.Symlink(data, link))
	for setting, want := range map[string]string{
		"url=s3://me:hunter2@logs":              "holds a login",
		"url=s3://me:hunter2/more@logs":         "holds a login",
		"url=s3://logs?secret=hunter2":          "holds a login",
		"url=file://me:hunter2@host/a":          "holds a login",
		"url=s3://me:hunter2":                   "must be s3://BUCKET",
		"url=https://s3.example.com/logs":       "goes in remote.storage.endpoint",
		"url=s3://localhost:9000/logs":          "goes in remote.storage.endpoint",
		"url=s3:///logs":                        "must name a bucket",
		"url=s3://logs/a//b":                    "no part is empty",
		"url=s3://logs/a/../b":                  "no part is empty",
		"url=file://backup":                     "file:///ABSOLUTE/PATH",
		"url=/backup":                           "file:///ABSOLUTE/PATH",
		"url=file://" + data:                    "overlaps the data directory",
		"url=file://" + link + "/new/backup":    "overlaps the data directory",
		"url=file://" + filepath.Dir(data):      "overlaps the data directory",
		"endpoint=https://me:hunter2@s3":        "holds a login",
		"endpoint=localhost:9000":               "must be an address such as",
		"endpoint=https://s3.example.com/logs/": "without a bucket",
		"region=eu west":                        "such as eu-west-1",
	} {
		_, err := Load(Sources{Flags: flags("log.dirs="+data, "remote.storage."+setting)})
		wantError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows a secret", err)
		}
	}
	brokerWith(t, "log.dirs="+data, remoteURLName+"=file://"+data+"-backup")
}

func TestKafkasTieringSwitchFollowsTheURL(t *testing.T) {
	const bucket = remoteURLName + "=s3://logs"
	alone := mustLoad(t, Sources{Flags: flags(remoteSystemName + "=true")})
	testutil.DeepEqual(t, alone.Ignored(), []string{remoteSystemName})
	testutil.Equal(t, strings.Fields(show(alone.Resolve(nil, nil).DescribeNode(), remoteSystemName))[0], "false")
	testutil.Equal(t, strings.Fields(show(brokerWith(t, bucket).DescribeNode(), remoteSystemName))[0], "true")

	_, err := Load(Sources{Flags: flags(bucket, remoteSystemName+"=false")})
	wantError(t, err, "remove one of them")
}

func TestLocalRetention(t *testing.T) {
	b := brokerWith(t, remoteURLName+"=s3://logs", "log.local.retention.bytes=500")
	topic := b.Topic(Overrides{"retention.ms": "70"})
	testutil.Equal(t, [2]int64{topic.LocalRetentionMs, topic.LocalRetentionBytes}, [2]int64{70, 500})

	for settings, want := range map[string]string{
		"retention.ms=10 local.retention.ms=10":                    "",
		"retention.ms=-1 local.retention.ms=-1":                    "",
		"retention.ms=10 local.retention.ms=11":                    "local.retention.ms (11) would keep more",
		"retention.ms=10 local.retention.ms=-1":                    "local.retention.ms (-1) would keep more",
		"retention.bytes=499":                                      "local.retention.bytes (500) would keep more",
		"retention.bytes=499 remote.storage.enable=false":          "",
		"remote.log.copy.disable=true":                             "set local.retention.ms and local.retention.bytes",
		"remote.log.copy.disable=true local.retention.bytes=-2":    "",
		"cleanup.policy=compact remote.log.delete.on.disable=true": "",
	} {
		own := Overrides{remoteEnableName: "true"}
		for _, a := range flags(strings.Fields(settings)...) {
			own[a.Name] = a.Value
		}
		if err := b.CheckTopic(own); want == "" {
			testutil.Must(t, err)
		} else {
			wantError(t, err, want)
		}
	}
	_, err := b.AlterCluster(nil, []Change{{"log.retention.bytes", opSet, "499"}})
	wantError(t, err, "log.local.retention.bytes (500) would keep more than log.retention.bytes")
}
