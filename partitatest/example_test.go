package partitatest_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/partitatest"
)

// The examples need a test to run in, which TestExamples lends them.
var t *testing.T

func TestExamples(running *testing.T) {
	t = running
	ExampleStart()
	ExampleCluster_Kill()
}

func ExampleStart() {
	cluster := partitatest.Start(t, partitatest.Topic("orders", 3, "retention.ms=60000"))

	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.ConsumerGroup("billing"),
		kgo.ConsumeTopics("orders"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte("tea")}).FirstErr(); err !=
		nil {
		t.Fatal(err)
	}
	if got := client.PollFetches(t.Context()).Records(); len(got) != 1 || string(got[0].Value) != "tea" {
		t.Errorf("got %v, want one order of tea", got)
	}
}

func ExampleCluster_Kill() {
	cluster := partitatest.Start(t, partitatest.Nodes(3), partitatest.Topic("orders", 3))

	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	cluster.Kill(2)
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr(); err != nil {
		t.Errorf("two nodes of three took no order: %v", err)
	}
	cluster.Restart(2)
	cluster.AwaitSync()
}
