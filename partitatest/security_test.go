package partitatest_test

import (
	"crypto/tls"
	"crypto/x509/pkix"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
	"github.com/partita-log/partita/partitatest"
)

func TestSecuredCluster(t *testing.T) {
	authority := certtest.NewAuthority(t)
	cluster := partitatest.Start(t, partitatest.Nodes(3), partitatest.Topic("orders", 3),
		partitatest.SecurityProtocol("SASL_SSL"), partitatest.Settings(
			"ssl.keystore.location="+authority.Issue(t, pkix.Name{CommonName: "node"}).StoreFile,
			"sasl.bootstrap.user=app", "sasl.bootstrap.password=right"))
	connect := func(password string) *kgo.Client {
		client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...),
			kgo.DialTLSConfig(&tls.Config{RootCAs: authority.Pool()}),
			kgo.SASL(scram.Auth{User: "app", Pass: password}.AsSha512Mechanism()),
			kgo.RecordPartitioner(kgo.ManualPartitioner()))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		return client
	}
	cluster.AwaitSync()
	client := connect("right")
	for partition := range int32(3) {
		if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: partition}).FirstErr(); err !=
			nil {
			t.Fatal(err)
		}
	}
	if err := connect("wrong").Ping(t.Context()); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Fatalf("a wrong password gave %v", err)
	}
}

func TestClusterWithACLs(t *testing.T) {
	cluster := partitatest.Start(t, partitatest.Topic("orders", 1), partitatest.Settings("acl.enable=true"))
	cluster.AwaitSync()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr(); !errors.Is(err,
		kerr.TopicAuthorizationFailed) {
		t.Fatalf("the test's own client got %v", err)
	}
}
