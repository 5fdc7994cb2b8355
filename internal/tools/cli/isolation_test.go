package cli_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/partitatest"
)

// TestIsolationScripts reads a topic whose records are named for what became of their transactions.
func TestIsolationScripts(t *testing.T) {
	t.Parallel()
	brokers := partitatest.Start(t, partitatest.Topic("ledger", 1)).Addr()
	// The last transaction must stay open for as long as the scripts wait for their turn among the parallel tests.
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers), kgo.TransactionalID("teller"),
		kgo.TransactionTimeout(15*time.Minute), kgo.DefaultProduceTopic("ledger"))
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
