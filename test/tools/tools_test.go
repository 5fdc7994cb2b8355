package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

func TestKafkaTools(t *testing.T) {
	b := harness.StartSubject(t, harness.Settings{"group.initial.rebalance.delay.ms": "0"})
	// This goes first, while its topic is the only one with a segment.
	t.Run("dump-log", func(t *testing.T) { testDumpLog(shell{t, b.Addr}, b.DataDir) })

	pool := harness.NewPool(t, 2)
	for name, test := range map[string]func(shell){
		"topics":             testTopics,
		"configs":            testConfigs,
		"console and groups": testConsoleAndGroups,
		"offsets and sizes":  testOffsetsAndSizes,
		"perf tests":         testPerfTests,
	} {
		pool.Run(name, func(t *testing.T) { test(shell{t, b.Addr}) })
	}
	pool.Wait()
}

func testDumpLog(sh shell, dataDir string) {
	harness.CreateTopic(sh.t, sh.addr, "dumped", 1, nil)
	sh.produce("dumped", 0, "one", "two")
	sh.produce("dumped", 0, "three")
	pattern := "logs/*/*.log"
	if !harness.SubjectIsPartita() {
		pattern = "dumped-0/*.log"
	}
	segments, err := filepath.Glob(filepath.Join(dataDir, pattern))
	if err != nil || len(segments) != 1 {
		sh.t.Fatalf("found segments %q (error: %v), want one", segments, err)
	}
	out, err := sh.try(broker.DumpLog, "", "--print-data-log", "--files", segments[0])
	harness.Must(sh.t, err)
	sh.expect(out, `^Log starting offset: 0$`, `^baseOffset: 2 lastOffset: 2 count: 1 .* isvalid: true$`,
		`^\| offset: 0 .* payload: one$`, `^\| offset: 1 .* payload: two$`, `^\| offset: 2 .* payload: three$`)
	sh.reject(out, `isvalid: false|invalid bytes`)
}

func testTopics(sh shell) {
	sh.expect(sh.run(broker.Topics, "--create --topic orders --partitions 3 --config retention.ms=86400000"), `^Created topic orders\.$`)
	sh.fails(broker.Topics, "--create --topic orders", `already exists`)
	sh.run(broker.Topics, "--alter --topic orders --partitions 4")
	sh.expect(sh.run(broker.Topics, "--describe --topic orders"),
		`^Topic: orders TopicId: \S{22} PartitionCount: 4 ReplicationFactor: 1 Configs: .*retention\.ms=86400000`,
		`^Topic: orders Partition: 3 Leader: 1 Replicas: 1 Isr: 1\b`)
	sh.expect(sh.run(broker.Topics, "--list"), `^orders$`)
	sh.run(broker.Topics, "--delete --topic orders")
	sh.reject(sh.run(broker.Topics, "--list"), `^orders$`)
}

func testConfigs(sh shell) {
	harness.CreateTopic(sh.t, sh.addr, "tuned", 1, harness.Settings{"segment.ms": "60000"})
	sh.expect(sh.run(broker.Configs, "--alter --topic tuned --add-config retention.ms=86400000,cleanup.policy=[compact,delete] --delete-config segment.ms"),
		`^Completed updating config for topic tuned\.$`)
	out := sh.run(broker.Configs, "--describe --topic tuned")
	sh.expect(out, `^retention\.ms=86400000 sensitive=false synonyms=\{DYNAMIC_TOPIC_CONFIG:retention\.ms=86400000`, `^cleanup\.policy=compact,delete `)
	sh.reject(out, `segment\.ms`)
	sh.fails(broker.Configs, "--alter --topic tuned --add-config retention.ms=soon", `retention\.ms`)

	sh.run(broker.Configs, "--alter --broker-defaults --add-config message.max.bytes=2000000")
	sh.expect(sh.run(broker.Configs, "--describe --broker 1 --all"),
		`^message\.max\.bytes=2000000 .*DYNAMIC_DEFAULT_BROKER_CONFIG`, `^num\.partitions=1 `)
}

func testConsoleAndGroups(sh shell) {
	harness.CreateTopic(sh.t, sh.addr, "console", 1, nil)
	_, err := sh.try(broker.ConsoleProducer, "a:1\nb:2\na:3\n", "--bootstrap-server", sh.addr, "--topic", "console",
		"--reader-property", "parse.key=true", "--reader-property", "key.separator=:")
	harness.Must(sh.t, err)
	const consume = "--topic console --group readers --from-beginning --formatter-property print.key=true --max-messages "
	sh.expect(sh.run(broker.ConsoleConsumer, consume+"2"), `^a 1\nb 2\n\z`)

	sh.expect(sh.run(broker.ConsumerGroups, "--list --state"), `^readers Empty$`)
	sh.expect(sh.run(broker.ConsumerGroups, "--describe --group readers"), `^readers console 0 2 3 1 - - -$`)
	sh.expect(sh.run(broker.ConsumerGroups, "--reset-offsets --group readers --topic console --shift-by -1 --execute"), `^readers console 0 1$`)
	sh.expect(sh.run(broker.ConsoleConsumer, consume+"2"), `^b 2\na 3\n\z`)
	sh.expect(sh.run(broker.ConsumerGroups, "--delete-offsets --group readers --topic console"), `^console 0 Successful$`)
	sh.expect(sh.run(broker.ConsumerGroups, "--delete --group readers"), `'readers'.* was successful`)

	member := harness.Client(sh.t, sh.addr, kgo.ConsumerGroup("live"), kgo.ConsumeTopics("console"), kgo.ClientID("watcher"))
	harness.Must(sh.t, member.PollFetches(sh.t.Context()).Err())
	sh.expect(sh.run(broker.ConsumerGroups, "--describe --group live --members --verbose"), `^live watcher-\S+ /127\.0\.0\.1 watcher 1 .*console:0`)
	out := sh.run(broker.ConsumerGroups, "--list")
	sh.expect(out, `^live$`)
	sh.reject(out, `^readers$`)
}

func testOffsetsAndSizes(sh shell) {
	harness.CreateTopic(sh.t, sh.addr, "trimmed", 2, nil)
	sh.produce("trimmed", 1, "one", "two", "three")
	sh.expect(sh.run(broker.GetOffsets, "--topic trimmed"), `^trimmed:0:0\ntrimmed:1:3$`)
	sh.expect(sh.run(broker.LogDirs, "--describe --topic-list trimmed"), `"broker":1`, `"partition":"trimmed-1","size":[1-9]`)

	plan := filepath.Join(sh.t.TempDir(), "plan.json")
	harness.Must(sh.t, os.WriteFile(plan, []byte(`{"version":1,"partitions":[{"topic":"trimmed","partition":1,"offset":2}]}`), 0o644))
	out, err := sh.try(broker.DeleteRecords, "", "--bootstrap-server", sh.addr, "--offset-json-file", plan)
	harness.Must(sh.t, err)
	sh.expect(out, `^partition: trimmed-1 low_watermark: 2$`)
	sh.expect(sh.run(broker.GetOffsets, "--topic trimmed --time earliest"), `^trimmed:0:0\ntrimmed:1:2$`)
}

func testPerfTests(sh shell) {
	const records = 50_000
	harness.CreateTopic(sh.t, sh.addr, "perf", 6, nil)
	sh.expect(sh.run(broker.ProducerPerfTest, fmt.Sprint("--topic perf --record-size 200 --throughput -1 --num-records ", records)),
		fmt.Sprintf(`^%d records sent, .* 99\.9th\.$`, records))
	sh.expect(sh.run(broker.ConsumerPerfTest, fmt.Sprint("--topic perf --timeout ", harness.Patience.Milliseconds(), " --num-records ", records)),
		fmt.Sprintf(`^[^,]+, [^,]+, 9\.5367, [^,]+, %d, `, records))
}

// shell runs tools against one broker for one test.
type shell struct {
	t    *testing.T
	addr string
}

var blanks = regexp.MustCompile(`[ \t]+`)

// try returns a tool's output with the padding of its tables reduced to single spaces.
func (sh shell) try(tool broker.Tool, stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(sh.t.Context(), harness.Patience)
	defer cancel()
	out, err := harness.Jars(sh.t).RunTool(ctx, tool, stdin, args...)
	var tidy strings.Builder
	for line := range strings.Lines(out) {
		fmt.Fprintln(&tidy, strings.TrimSpace(blanks.ReplaceAllString(line, " ")))
	}
	return tidy.String(), err
}

func (sh shell) run(tool broker.Tool, args string) string {
	sh.t.Helper()
	out, err := sh.try(tool, "", strings.Fields("--bootstrap-server "+sh.addr+" "+args)...)
	harness.Must(sh.t, err)
	return out
}

func (sh shell) fails(tool broker.Tool, args, pattern string) {
	sh.t.Helper()
	out, err := sh.try(tool, "", strings.Fields("--bootstrap-server "+sh.addr+" "+args)...)
	if err == nil {
		sh.t.Fatalf("%s %s succeeded:\n%s", tool, args, out)
	}
	_, printed, _ := strings.Cut(err.Error(), "\n") // the first line repeats the arguments
	sh.expect(printed, pattern)
}

func (sh shell) expect(out string, patterns ...string) {
	sh.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(out) {
			sh.t.Errorf("nothing matches %s in:\n%s", pattern, out)
		}
	}
}

func (sh shell) reject(out, pattern string) {
	sh.t.Helper()
	if regexp.MustCompile("(?m)" + pattern).MatchString(out) {
		sh.t.Errorf("something matches %s in:\n%s", pattern, out)
	}
}

func (sh shell) produce(topic string, partition int32, values ...string) {
	sh.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)})
	}
	producer := harness.Client(sh.t, sh.addr, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	harness.Must(sh.t, producer.ProduceSync(sh.t.Context(), records...).FirstErr())
}
