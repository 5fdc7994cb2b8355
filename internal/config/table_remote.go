package config

import (
	"fmt"
	"time"
)

const (
	remoteURLName      = "remote.storage.url"
	remoteEndpointName = "remote.storage.endpoint"
	remoteRegionName   = "remote.storage.region"
	remoteSystemName   = "remote.log.storage.system.enable"
	remoteEnableName   = "remote.storage.enable"
	copyDisableName    = "remote.log.copy.disable"

	// asRetention is Kafka's value for a local retention that follows the topic's retention.
	asRetention = -2
)

func remoteRows() []*setting {
	return []*setting{
		{
			name: remoteURLName, kind: text,
			doc: "The bucket that holds the backup of every topic and the older records of tiered ones: " +
				"s3://BUCKET/PREFIX, or file:///PATH for a folder that all nodes share. Empty is off.",
			setBroker: func(b *Broker, v value) { b.Remote.URL = v.text },
		},
		{
			name: remoteEndpointName, kind: text,
			doc:       "The address of an S3 server other than Amazon's, such as https://s3.example.com:9000.",
			setBroker: func(b *Broker, v value) { b.Remote.Endpoint = v.text },
		},
		{
			name: remoteRegionName, kind: text,
			doc:       "The bucket's region. If not set, the server is asked.",
			setBroker: func(b *Broker, v value) { b.Remote.Region = v.text },
		},
		{
			name: remoteSystemName, kind: boolean, def: new("false"),
			doc: "Kafka's switch for tiered storage. It reads true exactly if " + remoteURLName + " is set.",
		},
		{
			name: "remote.storage.upload.interval.ms", kind: long, def: whole(300_000), rule: atLeast(1), dynamic: true,
			doc:       "The longest that a node waits before it uploads new records.",
			setBroker: func(b *Broker, v value) { b.Remote.UploadInterval = v.duration(time.Millisecond) },
		},
		{
			name: "remote.storage.pack.bytes", kind: long, def: whole(64 * mebibyte), rule: between(64<<10, 1<<30),
			doc:       "The size of an object of records, which all partitions share.",
			setBroker: func(b *Broker, v value) { b.Remote.PackBytes = v.int() },
		},
		{
			name: "remote.storage.cache.bytes", kind: long, def: whole(256 * mebibyte), rule: atLeast(mebibyte),
			doc:       "Memory for records that are read from the bucket.",
			setBroker: func(b *Broker, v value) { b.Remote.CacheBytes = v.int() },
		},
		{
			name: "remote.storage.garbage.delay.ms", kind: long, def: whole(3_600_000), rule: atLeast(1), dynamic: true,
			doc:       "How long an object stays in the bucket after its last use.",
			setBroker: func(b *Broker, v value) { b.Remote.GarbageDelay = v.duration(time.Millisecond) },
		},
		{
			name: "remote.storage.deleted.topic.retention.ms", kind: long, def: whole(dayMs), rule: atLeast(0),
			dynamic:   true,
			doc:       "How long a deleted topic can be restored from the bucket.",
			setBroker: func(b *Broker, v value) { b.Remote.DeletedTopicRetention = v.duration(time.Millisecond) },
		},
	}
}

func remoteTopicRows() []*setting {
	return []*setting{
		{
			name: remoteEnableName, kind: boolean, def: new("false"),
			doc: "Whether records that are in the bucket leave the local disks after the local retention. " +
				"A compacted topic stays whole. It needs " + remoteURLName + ", and can be switched off at any time.",
			setTopic: func(t *Topic, v value) { t.RemoteEnable = v.bool() },
		},
		{
			name: "local.retention.ms", twin: "log.local.retention.ms", kind: long, def: whole(asRetention),
			rule: atLeast(asRetention),
			doc: "With " + remoteEnableName + ", the age at which records leave the local disks; " +
				"-1 is no limit, and -2 is retention.ms.",
			setTopic: func(t *Topic, v value) { t.LocalRetentionMs = v.int() },
		},
		{
			name: "local.retention.bytes", twin: "log.local.retention.bytes", kind: long, def: whole(asRetention),
			rule: atLeast(asRetention),
			doc: "With " + remoteEnableName + ", the size that each partition is trimmed to on the local disks; " +
				"-1 is no limit, and -2 is retention.bytes.",
			setTopic: func(t *Topic, v value) { t.LocalRetentionBytes = v.int() },
		},
		{
			name: copyDisableName, kind: boolean, def: new("false"),
			doc:      "Whether new records are kept out of the bucket, and so out of the backup.",
			setTopic: func(t *Topic, v value) { t.RemoteCopyDisable = v.bool() },
		},
		{
			name: "remote.log.delete.on.disable", kind: boolean, def: new("false"),
			doc: "Whether records that are only in the bucket are deleted when " + remoteEnableName +
				" is switched off. Otherwise they stay readable.",
			setTopic: func(t *Topic, v value) { t.RemoteDeleteOnDisable = v.bool() },
		},
	}
}

// withLocalRetention fills in the local limits that follow the topic's.
func (t Topic) withLocalRetention() Topic {
	if t.LocalRetentionMs == asRetention {
		t.LocalRetentionMs = t.RetentionMs
	}
	if t.LocalRetentionBytes == asRetention {
		t.LocalRetentionBytes = t.RetentionBytes
	}
	return t
}

// checkTiering refuses a tiered topic that has no bucket, or whose local limits could not be met.
func (t Topic) checkTiering(remote Remote) error {
	switch {
	case !t.RemoteEnable:
		return nil
	case remote.URL == "":
		return fmt.Errorf("%s cannot be true, as the cluster has no bucket; first start every node with %s",
			remoteEnableName, remoteURLName)
	case t.RemoteCopyDisable && (t.LocalRetentionMs != t.RetentionMs || t.LocalRetentionBytes != t.RetentionBytes):
		return fmt.Errorf("with %s=true no new record can leave the local disks early; "+
			"set local.retention.ms and local.retention.bytes to -2", copyDisableName)
	}
	return t.checkLocalRetention("")
}

// checkLocalRetention refuses a local limit beyond the whole one. All names start with prefix.
func (t Topic) checkLocalRetention(prefix string) error {
	limits := []struct {
		unit         string
		local, whole int64
	}{{"ms", t.LocalRetentionMs, t.RetentionMs}, {"bytes", t.LocalRetentionBytes, t.RetentionBytes}}
	for _, l := range limits {
		if l.whole >= 0 && (l.local == -1 || l.local > l.whole) {
			return fmt.Errorf("%[1]slocal.retention.%[2]s (%[3]d) would keep more than %[1]sretention.%[2]s (%[4]d); "+
				"lower it, or set it to -2", prefix, l.unit, l.local, l.whole)
		}
	}
	return nil
}
