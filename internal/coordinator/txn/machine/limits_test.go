package machine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

func TestNewIDsLeaveHalfOfANodesBytesToTransactions(t *testing.T) {
	w := newWorld()
	producer := w.init("a", time.Minute, record.Nobody).Producer
	for used, want := range map[int][2]error{
		31 << 20: {}, 32 << 20: {kerr.PolicyViolation, nil}, 64 << 20: {kerr.PolicyViolation, kerr.PolicyViolation},
	} {
		env := w.env()
		env.Node.Bytes, env.FreshID = used, 9
		newID := w.machine.InitProducerID(env, "b", time.Minute, record.Nobody).Err
		begun := w.machine.AddPartitionsToTxn(env, "a", producer, []kafka.TopicPartition{{Topic: "t"}}).Err
		if !errors.Is(newID, want[0]) || !errors.Is(begun, want[1]) {
			t.Errorf("with %d MiB in use, a new id gave %v and a transaction %v", used>>20, newID, begun)
		}
	}
}
