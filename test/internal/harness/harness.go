// Package harness ties brokers and clients to the life of a test.
//
// The broker under test, the subject, is Partita built from this repository.
// With PARTITA_TEST_SUBJECT=kafka it is Apache Kafka instead, which shows
// whether a failing test asks for something that Kafka does not do either.
package harness

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
)

// Settings are broker or topic settings, by Kafka's names.
type Settings = map[string]string

// SubjectIsPartita is false when Kafka stands in for Partita.
func SubjectIsPartita() bool { return os.Getenv("PARTITA_TEST_SUBJECT") != "kafka" }

// StartSubject runs a fresh broker under test.
func StartSubject(t testing.TB, settings Settings) *broker.Broker {
	t.Helper()
	return StartSecureSubject(t, settings, broker.Security{})
}

// StartSecureSubject is StartSubject with secure listeners beside the open one.
func StartSecureSubject(t testing.TB, settings Settings, security broker.Security) *broker.Broker {
	t.Helper()
	if !SubjectIsPartita() {
		return StartSecureKafka(t, settings, security)
	}
	return startPartita(t, settings, security)
}

// StartPartita runs a fresh Partita. When the test ends, it must still be running and stop cleanly.
func StartPartita(t testing.TB, settings Settings) *broker.Broker {
	t.Helper()
	return startPartita(t, settings, broker.Security{})
}

func startPartita(t testing.TB, settings Settings, security broker.Security) *broker.Broker {
	t.Helper()
	binary, err := broker.BuildPartita(t.Context(), t.TempDir())
	testutil.Must(t, err)
	b, err := broker.StartPartita(t.Context(), binary, broker.Options{
		Dir: t.TempDir(), Settings: settings, Security: security,
	})
	testutil.Must(t, err)
	t.Cleanup(func() {
		defer b.Close()
		if err := b.Stop(); err != nil {
			t.Error(err)
		} else if t.Failed() {
			t.Log(b.LogTail())
		}
	})
	return b
}

// StartKafka runs a fresh Apache Kafka until the test ends.
func StartKafka(t testing.TB, settings Settings) *broker.Broker {
	t.Helper()
	return StartSecureKafka(t, settings, broker.Security{})
}

// StartSecureKafka is StartKafka with secure listeners beside the open one.
func StartSecureKafka(t testing.TB, settings Settings, security broker.Security) *broker.Broker {
	t.Helper()
	b, err := broker.StartKafka(t.Context(), Jars(t), broker.Options{
		Dir: t.TempDir(), Settings: settings, Security: security,
	})
	testutil.Must(t, err)
	t.Cleanup(b.Close)
	return b
}

var fetchJars = sync.OnceValues(func() (broker.Jars, error) { return broker.FetchJars(context.Background()) })

// Jars returns Kafka's jars.
func Jars(t testing.TB) broker.Jars {
	t.Helper()
	jars, err := fetchJars()
	testutil.Must(t, err)
	return jars
}

// SetVariables sets variables, given as NAME=VALUE, for this process and its children until the test ends.
func SetVariables(t testing.TB, variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// Client connects franz-go until the test ends.
func Client(t testing.TB, addr string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(addr)}, opts...)...)
	testutil.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Admin connects an admin client that never answers from stale metadata.
func Admin(t testing.TB, addr string) *kadm.Client {
	t.Helper()
	return kadm.NewClient(Client(t, addr, kgo.MetadataMinAge(10*time.Millisecond)))
}

// CreateTopic gives the topic a replica on every node, and returns once every partition answers.
func CreateTopic(t testing.TB, addr, topic string, partitions int32, settings Settings) {
	t.Helper()
	configs := map[string]*string{}
	for name, value := range settings {
		configs[name] = &value
	}
	admin := Admin(t, addr)
	nodes, err := admin.ListBrokers(t.Context())
	testutil.Must(t, err)
	_, err = admin.CreateTopic(t.Context(), partitions, int16(len(nodes)), configs, topic)
	testutil.Must(t, err)
	testutil.Eventually(t, func() error {
		ends, err := admin.ListEndOffsets(t.Context(), topic)
		if err != nil {
			return err
		}
		return ends.Error()
	})
}

// Pool runs subtests side by side. Unlike t.Parallel it is not limited to the
// number of cores, which suits tests that mostly wait for other processes.
type Pool struct {
	t       *testing.T
	slots   chan struct{}
	running sync.WaitGroup
}

// NewPool returns a pool that runs up to size subtests of t at once. Call Wait before t returns.
func NewPool(t *testing.T, size int) *Pool {
	return &Pool{t: t, slots: make(chan struct{}, size)}
}

// Run starts a subtest as soon as there is room.
func (p *Pool) Run(name string, test func(*testing.T)) {
	p.slots <- struct{}{}
	p.running.Go(func() {
		defer func() { <-p.slots }()
		p.t.Run(name, test)
	})
}

// Wait returns once every subtest has ended.
func (p *Pool) Wait() { p.running.Wait() }
