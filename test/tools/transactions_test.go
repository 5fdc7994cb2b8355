package tools

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

func testTransactions(sh shell) {
	harness.CreateTopic(sh.t, sh.addr, "ledger", 2, nil)
	producer := harness.Client(sh.t, sh.addr, kgo.TransactionalID("teller"),
		kgo.TransactionTimeout(5*testutil.Patience), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	testutil.Must(sh.t, producer.BeginTransaction())
	testutil.Must(sh.t,
		producer.ProduceSync(sh.t.Context(), &kgo.Record{Topic: "ledger"}, &kgo.Record{Topic: "ledger", Partition: 1}).
			FirstErr())
	id, _, err := producer.ProducerID(sh.t.Context())
	testutil.Must(sh.t, err)
	admin := harness.Admin(sh.t, sh.addr)
	awaitStable := func(want [2]int64) {
		testutil.Eventually(sh.t, func() error {
			ends, err := admin.ListCommittedOffsets(sh.t.Context(), "ledger")
			if got := [2]int64{ends["ledger"][0].Offset, ends["ledger"][1].Offset}; err == nil && got != want {
				return fmt.Errorf("the last stable offsets are %v, want %v", got, want)
			}
			return err
		})
	}

	sh.expect(sh.run(broker.Transactions, "list"), fmt.Sprintf(`^teller 1 %d Ongoing$`, id))
	sh.expect(sh.run(broker.Transactions, "describe --transactional-id teller"),
		fmt.Sprintf(`^1 teller %d 0 Ongoing .* ledger-[01],ledger-[01]$`, id))
	sh.expect(sh.run(broker.Transactions, "describe-producers --topic ledger --partition 0"),
		fmt.Sprintf(`^%d 0 -1 0 \d+ 0$`, id))
	// With no time allowed, the tool asks the coordinator, which knows the transaction: it is open, and does not hang.
	sh.expect(sh.run(broker.Transactions, "find-hanging --topic ledger --max-transaction-timeout 0"),
		`\ATopic Partition ProducerId .*\n\z`)

	sh.run(broker.Transactions, "abort --topic ledger --partition 0 --start-offset 0")
	awaitStable([2]int64{2, 0})
	sh.run(broker.Transactions, "forceTerminateTransaction --transactionalId teller")
	awaitStable([2]int64{3, 2})
	if err := producer.EndTransaction(sh.t.Context(), kgo.TryCommit); err == nil {
		sh.t.Error("the producer committed a transaction that was terminated")
	}
}
