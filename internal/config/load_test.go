package config

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/partita-log/partita/internal/base/testutil"
)

// flags turns NAME=VALUE pairs into assignments.
func flags(pairs ...string) []Assignment {
	var assignments []Assignment
	for _, pair := range pairs {
		name, raw, _ := strings.Cut(pair, "=")
		assignments = append(assignments, Assignment{name, raw, "--set"})
	}
	return assignments
}

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, sources Sources) *Static {
	t.Helper()
	static, err := Load(sources)
	if err != nil {
		t.Fatal(err)
	}
	return static
}

func brokerWith(t *testing.T, pairs ...string) *Broker {
	t.Helper()
	return mustLoad(t, Sources{Flags: flags(pairs...)}).Resolve(nil, nil)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestDefaults(t *testing.T) {
	got := *brokerWith(t)
	got.layers, got.Group.bounds = layers{}, nil
	membership := func(maxSize int) Membership {
		return Membership{45 * time.Second, 5 * time.Second, time.Second, maxSize}
	}
	testutil.DeepEqual(t, got, Broker{
		ClusterTLS: ClusterTLS{NodeNames: []string{"partita-node"}}, Console: Console{Enabled: true},

		NodeID: 1, DataDir: "./partita-data", Listeners: []Listener{{Name: "PLAINTEXT", Listen: "127.0.0.1:9092"}},
		HTTPListen: "127.0.0.1:9080", MetricsMaxGroupSeries: 1000,
		SessionTimeout: 2 * time.Second, HeartbeatInterval: 250 * time.Millisecond, ElectionTimeout: time.Second,
		Lease:          10 * time.Second,
		DiskStallLimit: 10 * time.Second, MaxAwakePartitions: 128 << 10,
		ReplicaLagMax: 30 * time.Second, AutoLeaderRebalance: true,
		LeaderCheckInterval: 10 * time.Second,
		ControlledShutdown:  true, ScrubInterval: 24 * time.Hour, ScrubBytesPerSecond: 8 << 20,
		MaxConnections: math.MaxInt32, ConnectionMaxIdle: 10 * time.Minute, RequestMaxBytes: 100 << 20,
		SendBufferBytes:    102400,
		RequestMemoryBytes: 128 << 20, FetchMaxBytes: 55 << 20, FetchSessionSlots: 1000,
		MaxConnectionsPerAddress: math.MaxInt32, QuotaWindows: 11, QuotaWindow: time.Second,
		MaxConnectionRate: math.MaxInt32, MutationWindows: 11, MutationWindow: time.Second,
		AutoCreateTopics: true, DeleteTopics: true, NumPartitions: 1, MaxPartitions: 2_000_000,
		DescribePartitionsLimit: 2000,
		Sync:                    true, JournalBytes: 256 << 20, ReserveBytes: 512 << 20,
		CheckpointInterval: time.Minute, EraseMax: 24 * time.Hour,
		RetentionCheckInterval: 5 * time.Minute, CleanerEnable: true, CleanerBackoff: 15 * time.Second,
		CleanerBufferBytes: 128 << 20, ProducerExpiry: 24 * time.Hour, LoadInterval: 30 * time.Second,
		Transactions: Transactions{
			MaxTimeout: 15 * time.Minute, IDExpiry: 7 * 24 * time.Hour, MaxIDs: 100_000, Verify: true,
			TopicPartitions: 50, TopicReplicas: 3, TopicSegmentBytes: 100 << 20,
		},
		Remote: Remote{
			UploadInterval: 5 * time.Minute, PackBytes: 64 << 20, CacheBytes: 256 << 20,
			GarbageDelay: time.Hour, DeletedTopicRetention: 24 * time.Hour,
		},
		Security: Security{LoginTimeout: 30 * time.Second, FailedLoginDelay: 100 * time.Millisecond},
		Group: Group{
			InitialRebalanceDelay: 3 * time.Second, MinSessionTimeout: 6 * time.Second,
			MaxSessionTimeout: 30 * time.Minute,
			MaxSize:           math.MaxInt32, MaxGroups: 100_000, OffsetMetadataBytes: 4096,
			OffsetRetention:     7 * 24 * time.Hour,
			OffsetCheckInterval: 10 * time.Minute, CommitTimeout: 5 * time.Second, TopicPartitions: 50,
			TopicReplicas: 3, TopicSegmentBytes: 100 << 20,
			Consumer: ConsumerGroup{membership(math.MaxInt32), []string{"uniform", "range"}, true, true},
			Share: ShareGroup{
				Membership: membership(200), LockDuration: 30 * time.Second, DeliveryLimit: 5, MaxRecordLocks: 2000,
				Renew: true, MaxSessions: 2000, DeadLetters: DeadLetters{Prefix: "dlq."},
			},
			Streams: StreamsGroup{
				Membership: membership(math.MaxInt32), InitialRebalanceDelay: 3 * time.Second,
				TaskOffsetInterval: time.Minute, AcceptableRecoveryLag: 10_000,
			},
		},
		topicDefaults: Topic{
			Delete: true, RetentionMs: 604_800_000, RetentionBytes: -1, SegmentBytes: 1 << 30, SegmentMs: 604_800_000,
			MaxMessageBytes: 1_048_588, TimestampBeforeMaxMs: math.MaxInt64,
			TimestampAfterMaxMs: 3_600_000,
			DeleteRetentionMs:   86_400_000, MaxCompactionLagMs: math.MaxInt64, MinCleanableRatio: 0.5,
			LocalRetentionMs: -2, LocalRetentionBytes: -2,
			Compression: Compression{Type: "producer", GzipLevel: -1, LZ4Level: 9, ZstdLevel: 3},
			Resize: Resize{
				Auto: AutoAdvise, Min: 1, Max: 256, GrowAfter: 10 * time.Minute, GrowRest: time.Hour,
				ShrinkAfter: 168 * time.Hour, ShrinkRest: 168 * time.Hour, DeleteGuard: true,
			},
			Growth: Growth{
				Order: true, Nudge: true, Quiet: 10 * time.Second, HoldMax: 15 * time.Minute,
				HoldGrace: 10 * time.Second, Watch: 15 * time.Minute,
			},
		},
	})
}

func TestValuesWithASpecialMeaning(t *testing.T) {
	testutil.DeepEqual(t, brokerWith(t, "http.listener=off").HTTPListen, "")
	testutil.DeepEqual(t, brokerWith(t, "queued.max.request.bytes=-1").RequestMemoryBytes, 128<<20)
	testutil.DeepEqual(t, brokerWith(t, "socket.request.max.bytes=209715200").RequestMemoryBytes, 200<<20)
	testutil.DeepEqual(t, brokerWith(t, "connections.max.idle.ms=-1").ConnectionMaxIdle, forever)
	testutil.DeepEqual(t, brokerWith(t, "connections.max.idle.ms=-9223372036854775808").ConnectionMaxIdle, forever)
	testutil.DeepEqual(t, brokerWith(t, "log.retention.check.interval.ms=9223372036854775807").RetentionCheckInterval,
		forever)
	testutil.DeepEqual(t, brokerWith(t, "log.cleaner.backoff.ms=0").CleanerBackoff, time.Millisecond)
	testutil.DeepEqual(t, brokerWith(t, "default.replication.factor=1").DefaultReplicationFactor, 1)
	testutil.DeepEqual(t, brokerWith(t, "min.insync.replicas=1").Topic(nil).MinInsyncReplicas, 1)
	testutil.DeepEqual(t, brokerWith(t, "broker.id=-1").NodeID, 1)
	testutil.DeepEqual(t, brokerWith(t, "log.retention.hours=-1").Topic(nil).RetentionMs, -1)
	testutil.DeepEqual(t, brokerWith(t, "log.retention.hours=2147483647").Topic(nil).RetentionMs,
		math.MaxInt32*3_600_000)
}

func TestKafkaFilesLoad(t *testing.T) {
	kraft := mustLoad(t, Sources{File: "testdata/kraft.properties"}).Resolve(nil, nil)
	testutil.DeepEqual(t, []string{kraft.Listeners[0].Listen, kraft.Listeners[0].Advertise, kraft.DataDir}, []string{
		":9092", "localhost:9092", "/tmp/kraft-combined-logs",
	})

	_, err := Load(Sources{File: "testdata/zookeeper.properties"})
	wantError(t, err, "--peers", "--set zookeeper.connect=")
	zookeeper := mustLoad(t, Sources{File: "testdata/zookeeper.properties", Flags: flags("zookeeper.connect=")})
	testutil.DeepEqual(t, zookeeper.Resolve(nil, nil).NodeID, 0)
	testutil.DeepEqual(t, zookeeper.Ignored(), []string{
		"inter.broker.protocol.version", "num.io.threads", "num.network.threads", "num.recovery.threads.per.data.dir",
		"socket.receive.buffer.bytes",
		"zookeeper.connect", "zookeeper.connection.timeout.ms",
	})
}

func TestFileSpellings(t *testing.T) {
	const plain = "log.dirs=/données/${x}\nnum.partitions=3\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"plain":           plain,
		"byte order mark": "\ufeff" + plain,
		"UTF-16":          utf16,
		"continued CR LF": "log.dirs=/données/\\\r\n    ${x}\r\nnum.partitions=3\r\n",
		"padded":          "  log.dirs : /donn\\u00e9es/${x} \n! note\nnum.partitions\t3\t",
		"repeated":        "num.partitions=2\n" + plain,
		"Latin-1 comment": "# caf\xe9\n" + plain,
		"bare last name":  plain + "broker.rack",
	} {
		t.Run(name, func(t *testing.T) {
			b := mustLoad(t, Sources{File: fileWith(t, content)}).Resolve(nil, nil)
			testutil.DeepEqual(t, b.DataDir, "/données/${x}")
			testutil.DeepEqual(t, b.NumPartitions, 3)
		})
	}
}

func TestPrecedence(t *testing.T) {
	b := mustLoad(t, Sources{
		File: fileWith(t,
			"num.partitions=2\nbroker.rack=file\nmax.groups=2\nlog.dirs=/a,/b\nlog.retention.ms=5\nnode.id=4\n"+
				"log.roll.ms=7\nlog.roll.hours=1\n"),
		Environ: []string{
			"PARTITA_BROKER_RACK=variable", "PARTITA_MAX_GROUPS=3", "PARTITA_BROKER_ID=0", "PARTITA_NUM_PARTITIONS=",
		},
		Flags: flags("max.groups=9", "max.groups=4", "log.dir=/c", "log.retention.hours=1"),
	}).Resolve(nil, nil)
	testutil.DeepEqual(t, b.NumPartitions, 2)
	testutil.DeepEqual(t, b.Rack, "variable")
	testutil.DeepEqual(t, b.Group.MaxGroups, 4)
	testutil.DeepEqual(t, b.DataDir, "/c")
	testutil.DeepEqual(t, b.NodeID, 0)
	testutil.DeepEqual(t, b.Topic(nil).RetentionMs, 3_600_000)
	testutil.DeepEqual(t, b.Topic(nil).SegmentMs, 7)
	testutil.DeepEqual(t, brokerWith(t, "log.dirs=/a,", "log.dir=/b").DataDir, "/a")
}

func TestVariablesOfKubernetesAreNotSettings(t *testing.T) {
	static := mustLoad(t, Sources{
		Environ: []string{
			"PARTITA_PORT=tcp://10.0.0.1:9092", "PARTITA_SERVICE_HOST=10.0.0.1", "PARTITA_VERSION=2", "junk",
		},
	})
	testutil.DeepEqual(t, len(static.values), 0)
}

func TestRefusals(t *testing.T) {
	for content, want := range map[string]string{
		"num.partition=3":                     `"num.partition" is not a broker setting; did you mean num.partitions?`,
		"LOG_DIRS=/a":                         "did you mean log.dirs?",
		"retention.ms=3":                      "is named log.retention.ms",
		"listener.name.\x1b[2J=1":             `"listener.name.\x1b[2J" is not a broker setting`,
		"num.partitions=3 # three":            `num.partitions cannot be "3 # three": it must be a whole number`,
		"num.partitions=0":                    "it must be at least 1",
		"num.partitions=2147483648":           "to 2147483647",
		"num.io.threads=many":                 "num.io.threads cannot be",
		"log.sync=yes":                        "true or false",
		"log.retention.hours=0":               "at least 1, or -1",
		"log.cleaner.min.cleanable.ratio=0,5": "a number such as 0.5",
		"http.listener=9080":                  "HOST:PORT or off",
		"partita.version=9":                   "cannot be set",
		"log.dirs=/a,/b":                      "names 2 directories",
		`log.dirs="/a"`:                       "is in quotes",
		"log.dirs=":                           "names 0 directories",
		"log.dirs=/caf\xe9":                   "not UTF-8",
		"node.id=1\nbroker.id=2":              "remove one of them",
		"group.max.session.timeout.ms=10":     "(6000) must not be above group.max.session.timeout.ms (10)",
		"authorizer.class.name=Standard":      "as Partita runs no plug-ins",
		"super.users=User:a,User:b":           "with semicolons between them",
		"super.users=admin":                   "such as User:admin",
		"create.topic.policy.class.name=P":    "enforces no policy for new topics",
		"broker.rack=\\u12":                   "unicode",

		"acl.enable=false\nauthorizer.class.name=" + kafkaAuthorizers[0]:           "remove one of them",
		"config.providers=env\nlog.dirs=${env:DATA}":                               "refers to a config provider",
		"log.cleaner.min.compaction.lag.ms=2\nlog.cleaner.max.compaction.lag.ms=1": "must not be above",
		strings.Repeat("#", maxFileBytes+1):                                        "larger than",
	} {
		_, err := Load(Sources{File: fileWith(t, content)})
		wantError(t, err, `server.properties": `, want)
	}
}

func TestErrorsNameTheirOrigin(t *testing.T) {
	_, err := Load(Sources{Environ: []string{"PARTITA_NODE_ID=x"}})
	wantError(t, err, "variable PARTITA_NODE_ID: node.id cannot be")
	_, err = Load(Sources{Flags: []Assignment{{"node.id", "-2", "--node-id"}}})
	wantError(t, err, "--node-id: node.id cannot be")
	_, err = Load(Sources{File: filepath.Join(t.TempDir(), "missing")})
	wantError(t, err, `missing": no such file`)
}

func TestTableIsSound(t *testing.T) {
	for _, row := range slices.Concat(topicTable.sorted, brokerTable.sorted) {
		if row.def != nil {
			if canonical, err := row.parse(*row.def); err != nil || canonical != *row.def {
				t.Errorf("the default %q of %s reads back as %q, %v", *row.def, row.name, canonical, err)
			}
		}
		if (row.setBroker != nil || row.setTopic != nil) && !row.hasEffect() {
			t.Errorf("%s fills a field and has no doc", row.name)
		}
		if row.dynamic && row.kind == password {
			t.Errorf("%s would store a secret", row.name)
		}
	}
}
