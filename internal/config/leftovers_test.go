package config

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/base/testutil"
)

func TestLeftoversAreLoggedAndPassedOver(t *testing.T) {
	names := strings.Fields(
		`controller.message.queue.size replica.lag.max.messages kafka.timeline.metrics.port
		kafka.ganglia.metrics.host external.kafka.metrics.exclude.prefix producer.metrics.enable
		fetch.message.max.bytes max.request.size consumer.timeout.ms metadata.broker.list broker.list
		bootstrap.servers cluster.id group.id principal.to.local.class num.io.thread segment.index.bytes wibble`)
	static := mustLoad(t, Sources{
		File: fileWith(t, "num.partitions=3\n"+strings.Join(names, "=1\n")+"=1\nhunter2\nMIIhunter2xQ==\n"),
	})
	testutil.DeepEqual(t, static.values, Overrides{"num.partitions": "3"})
	wantReport(t, static, names...)
}

func TestNearMissesStopStartUp(t *testing.T) {
	for line, meant := range map[string]string{
		"acl.enabled=true":                       "acl.enable",
		"enable.acls=true":                       "acl.enable",
		"PARTITA_ACL_ENABLE=true":                "acl.enable",
		"export KAFKA_NUM_PARTITIONS=3":          "num.partitions",
		"- KAFKA_CFG_NUM_PARTITIONS: 3":          "num.partitions",
		`"acl.enable": true,`:                    "acl.enable",
		"\u00a0\u00a0\u00a0acl.enable=true":      "acl.enable",
		"acl.enable\uff1dtrue":                   "acl.enable",
		"acl,enable=true":                        "acl.enable",
		"cluster.peers=1@a:1,\n2@b:1":            "cluster.peers seems to go on",
		"controller.quorum.voters=1@a:1\n,2@b:1": "a list seems to go on",
		"min.in.sync.replicas=2":                 "min.insync.replicas",
		"default.min.insync.replicas=2":          "min.insync.replicas",
		"minInsyncReplicas=2":                    "min.insync.replicas",
		"log.retention.days=30":                  "log.retention.ms",
		"offsets.retention.hours=9":              "offsets.retention.minutes",
		"auto.create.topics=false":               "auto.create.topics.enable",
		"authorizer.class=A":                     "authorizer.class.name",
		"controller.quorum.voter=1@a:1,2@b:1":    "controller.quorum.voters",
		"zookeper.connect=z:1":                   "zookeeper.connect",
		"create.topic.policy.classname=Policy":   "create.topic.policy.class.name",
	} {
		_, err := Load(Sources{File: fileWith(t, line)})
		wantError(t, err, " "+meant)
	}
}

func TestOnlyAFileMayHaveLeftovers(t *testing.T) {
	_, err := Load(Sources{Flags: flags("wibble=3")})
	wantError(t, err, "docs/reference/settings.md lists them all")
}

func TestAllFaultsAreReportedAtOnce(t *testing.T) {
	_, err := Load(Sources{
		File: fileWith(t,
			"num.partition=3\nlog.sync=yes\nnode.id=one\nlog.dirs=/a,/b\nlisteners=:9092\n"+
				"create.topic.policy.class.name=P\ncluster.peers=2@a:1\n"),
		Environ: []string{"PARTITA_ACL_ENABLED=true"},
	})
	faults := []string{
		`"num.partition"`, "log.sync", "node.id", "names 2 directories", "NAME://HOST:PORT", "no policy",
		"PARTITA_ACL_ENABLED",
	}
	wantError(t, err, faults...)
	if err != nil {
		testutil.DeepEqual(t, strings.Count(err.Error(), "\n")+1, len(faults))
	}
}

// Load goes on after a fault, so every later step must stand whatever the earlier ones left.
func TestAnyMixOfSettingsLoadsOrIsRefused(t *testing.T) {
	names := []string{
		listenersName, advertisedName, protocolMapName, controllerNamesName, rolesName, votersName, controllersName,
		zooKeeperName, nodeIDName,
		brokerIDName, dataDirsName, peersName, joinName, clusterListenerName, mechanismsName,
		"listener.name.c." + plainUsersName,
		"listener.name.C.LISTENERS", "listener.name.c.PLAIN.x", "listener.name..", "inter.broker.listener.name",
	}
	values := []string{
		"", ",", "1", "C", "x y", "broker", "broker,controller", "C:SASL_SSL", "C:SASL_PLAINTEXT", "C://:1",
		"C://:1,PLAINTEXT://:2", "PLAIN",
		"1@localhost:1", "1@localhost:1,2@a:2", "1@,2@", "01@a:1,2@b:1", "localhost:1", plainModule + "user_a=b;",
	}
	rapid.Check(t, func(t *rapid.T) {
		var sources Sources
		for name, value := range rapid.MapOf(rapid.SampledFrom(names), rapid.SampledFrom(values)).Draw(t, "settings") {
			sources.Flags = append(sources.Flags, Assignment{name, value, "--set"})
		}
		if static, err := Load(sources); (static == nil) == (err == nil) {
			t.Fatalf("got %v and %v", static, err)
		}
	})
}
