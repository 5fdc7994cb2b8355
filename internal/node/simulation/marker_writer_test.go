package simulation

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/txn"
	"github.com/partita-log/partita/internal/kafka"
)

// A coordinator forgets a transaction's partitions once their markers count, so one that is then lost is lost for good.
func TestAMarkerCountsOnceItIsReplicated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 3)
		defer w.shutDown()
		w.found()
		p := w.partitions[0]
		leader := w.hosts[p.in(w.image).Leader]
		write := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			target := txn.Target{TopicPartition: p.TopicPartition, LeaderEpoch: kafka.NoEpoch}
			writer := txn.MarkerWriter{Replicas: leader.run.parts.Replicas}
			return writer.Write(ctx, kafka.Marker{Producer: 7}, []txn.Target{target})[0]
		}
		w.must(write())
		w.cutOff(leader.id, true, true)
		if err := write(); !errors.Is(err, kerr.RequestTimedOut) {
			t.Errorf("a marker that no follower has got %v", err)
		}
	})
}
