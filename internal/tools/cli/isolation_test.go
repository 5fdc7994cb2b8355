package cli_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/partitatest"
)

// TestIsolationScripts reads a topic whose records are named for what became of their transactions.
func TestIsolationScripts(t *testing.T) {
	t.Parallel()
	brokers := partitatest.Start(t, partitatest.Topic("ledger", 1)).Addr()
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers), kgo.TransactionalID("teller"),
		kgo.DefaultProduceTopic("ledger"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(producer.Close)
	for _, fate := range []string{"committed", "aborted", "open"} {
		err = errors.Join(err, producer.BeginTransaction(),
			producer.ProduceSync(t.Context(), kgo.StringRecord(fate)).FirstErr())
		if fate != "open" {
			err = errors.Join(err, producer.EndTransaction(t.Context(), fate == "committed"))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	runScripts(t, "testdata/isolation", "PARTITA_BROKERS="+brokers)
}
