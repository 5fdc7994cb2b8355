package limits

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
)

const (
	rate        = 1 << 20
	burst       = rate // with quota.window.num=2
	recordBytes = 64 << 10
	records     = 56
	// The last request is answered before it is paid for.
	leastTime = time.Second * (records*recordBytes - burst - 2*recordBytes) / rate
	// mostDelay is what the bytes would take without any burst.
	mostDelay = time.Second * records * recordBytes / rate
)

func noise(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// delays sums what the nodes tell a client to wait, which a busy machine cannot make more.
type delays struct{ total atomic.Int64 }

func (d *delays) OnBrokerThrottle(_ kgo.BrokerMetadata, delay time.Duration, _ bool) {
	d.total.Add(int64(delay))
}

func TestClientsAreHeldToTheirQuotas(t *testing.T) {
	cluster := harness.StartSubjectCluster(t, 3, harness.Settings{"quota.window.num": "2"})
	addr := cluster.Nodes[0].Addr
	ctx, cancel := context.WithTimeout(t.Context(), testutil.Patience)
	defer cancel()
	for _, topic := range []string{"ready", "franz-go", "kafka-go"} {
		harness.CreateTopic(t, addr, topic, 1, nil)
	}
	// Were followers held to the default for consumers, no write would be acknowledged.
	setQuota(t, addr, nil, map[string]float64{"producer_byte_rate": rate, "consumer_byte_rate": 1})
	setQuota(t, addr, new("reader"), map[string]float64{"consumer_byte_rate": rate})
	setQuota(t, addr, new("loader"), map[string]float64{"producer_byte_rate": 1 << 40})

	produce := func(t *testing.T, id, topic string, told *delays) {
		client := harness.Client(t, addr, kgo.ClientID(id), kgo.DefaultProduceTopic(topic), kgo.WithHooks(told))
		for range records {
			testutil.Must(t, client.ProduceSync(ctx, &kgo.Record{Value: noise(recordBytes)}).FirstErr())
		}
	}
	var told delays
	produce(t, "loader", "ready", &told)
	if told.total.Load() > 0 {
		t.Errorf("a client within its own quota was told to wait %v", time.Duration(told.total.Load()))
	}

	pool := harness.NewPool(t, 3)
	defer pool.Wait()
	for name, move := range map[string]func(*testing.T, *delays){
		"a producer": func(t *testing.T, told *delays) { produce(t, "writer", "franz-go", told) },
		"a producer that does not listen": func(t *testing.T, _ *delays) {
			writer := kafka.Writer{
				Addr: kafka.TCP(addr), Topic: "kafka-go", BatchSize: 1, RequiredAcks: kafka.RequireAll,
				Transport: &kafka.Transport{ClientID: "deaf"},
			}
			defer writer.Close()
			for range records {
				testutil.Must(t, writer.WriteMessages(ctx, kafka.Message{Value: noise(recordBytes)}))
			}
		},
		"a consumer": func(t *testing.T, told *delays) {
			client := harness.Client(t, addr, kgo.ClientID("reader"), kgo.ConsumeTopics("ready"),
				kgo.FetchMaxPartitionBytes(4*recordBytes), kgo.WithHooks(told))
			for got := 0; got < records; {
				fetches := client.PollFetches(ctx)
				testutil.Must(t, fetches.Err())
				got += fetches.NumRecords()
			}
		},
	} {
		pool.Run(name, func(t *testing.T) {
			var told delays
			begun := time.Now()
			move(t, &told)
			took, delay := time.Since(begun), time.Duration(told.total.Load())
			t.Logf("it took %v, and was told to wait %v", took, delay)
			if took < leastTime || delay > mostDelay {
				t.Errorf("want at least %v, and at most %v of waiting", leastTime, mostDelay)
			}
		})
	}
}

// setQuota is for a client id, or with nil for each.
func setQuota(t *testing.T, addr string, client *string, rates map[string]float64) {
	entry := kadm.AlterClientQuotaEntry{Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: client}}}
	for key, value := range rates {
		entry.Ops = append(entry.Ops, kadm.AlterClientQuotaOp{Key: key, Value: value})
	}
	results, err := harness.Admin(t, addr).AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{entry})
	testutil.Must(t, err)
	testutil.Must(t, results[0].Err)
}
