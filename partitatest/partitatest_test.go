package partitatest_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/partitatest"
)

func TestTopicsAndSettings(t *testing.T) {
	t.Parallel()
	u := newUser(t, partitatest.Start(t, partitatest.Topic("t", 2, "cleanup.policy=compact,delete"),
		partitatest.Settings("log.retention.ms=1234567")), 2)
	described, err := u.admin.DescribeTopicConfigs(u.ctx, "t")
	u.must(err)
	got := map[string]string{}
	for _, setting := range described[0].Configs {
		got[setting.Key] = setting.MaybeValue()
	}
	u.must(equal("settings", []string{got["cleanup.policy"], got["retention.ms"]}, []string{
		"compact,delete", "1234567",
	}), u.send(1, 0))
}

func TestOneNodeKeepsItsPortAndData(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Topic("t", 2))
	u := newUser(t, cluster, 2)
	for _, end := range []func(...int32){cluster.Stop, cluster.Kill} {
		u.must(u.send(5, 10))
		end()
		testutil.Eventually(u.t, func() error {
			conn, err := net.Dial("tcp", cluster.Addr())
			if errors.Is(err, syscall.ECONNREFUSED) {
				return nil
			}
			if err == nil {
				conn.Close()
			}
			return fmt.Errorf("the port does not refuse: %w", err)
		})
		cluster.Restart()
		u.readAll()
	}
}

func TestManyBrokersAtOnce(t *testing.T) {
	t.Parallel()
	var users []*user
	for range 20 {
		users = append(users, newUser(t, partitatest.Start(t, partitatest.Topic("t", 1)), 1))
	}
	for i, u := range users {
		u.must(u.send(i+1, 0))
		u.readAll()
	}
}

// failing records why a test would have failed.
type failing struct {
	testing.TB
	reason string
}

func (f *failing) Fatalf(format string, args ...any) {
	f.reason = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMistakesFailTheTest(t *testing.T) {
	t.Parallel()
	for want, mistake := range map[string]func(testing.TB){
		"1 to 100 nodes, not 0": func(t testing.TB) { partitatest.Start(t, partitatest.Nodes(0)) },
		"written NAME=VALUE":    func(t testing.TB) { partitatest.Start(t, partitatest.Topic("t", 1, "compact")) },
		"listeners is chosen": func(t testing.TB) {
			partitatest.Start(t, partitatest.Settings("listeners=PLAINTEXT://127.0.0.1:0"))
		},
		"mean num.partitions?": func(t testing.TB) {
			partitatest.Start(t, partitatest.Nodes(3), partitatest.Settings("num.partition=1"))
		},
		"mean retention.ms?": func(t testing.TB) { partitatest.Start(t, partitatest.Topic("t", 1, "retention.mss=1")) },
		"there is no node 0": func(t testing.TB) { partitatest.Start(t).Kill(0) },
	} {
		test, ended := &failing{TB: t}, make(chan struct{})
		go func() {
			defer close(ended)
			mistake(test)
		}()
		<-ended
		if !strings.Contains(test.reason, want) {
			t.Errorf("the test failed with %q, want %q", test.reason, want)
		}
	}
}

// BenchmarkFirstRecord is the time from Start to a consumer group's first record, with a stock client.
func BenchmarkFirstRecord(b *testing.B) {
	for _, nodes := range []int{1, 3} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			for b.Loop() {
				cluster := partitatest.Start(quiet{b}, partitatest.Nodes(nodes), partitatest.Topic("t", 3))
				client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.ConsumerGroup("g"),
					kgo.ConsumeTopics("t"))
				if err != nil {
					b.Fatal(err)
				}
				if err := client.ProduceSync(b.Context(), &kgo.Record{Topic: "t"}).FirstErr(); err != nil {
					b.Fatal(err)
				}
				if fetches := client.PollFetches(b.Context()); fetches.NumRecords() != 1 {
					b.Fatal(fetches.Errors())
				}
				b.StopTimer()
				client.Close()
				cluster.Kill()
				b.StartTimer()
			}
		})
	}
}

// quiet drops the log, which a benchmark would print.
type quiet struct{ testing.TB }

func (quiet) Output() io.Writer { return io.Discard }
