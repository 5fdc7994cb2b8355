package log

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

func TestTheLongestSilentProducerMakesRoom(t *testing.T) {
	r := newRig(t)
	for id := range kafka.ProducerID(maxProducers + 1) {
		r.commit(r.batchOf(batch.None, "a=1").From(id, 0, 0))
		if id == 0 {
			r.now++
		}
	}
	if len(r.producers) != maxProducers || r.producers.find(0) != nil {
		t.Errorf("%d producers are remembered, and the first as %+v", len(r.producers), r.producers.find(0))
	}
}

func TestOpenTransactionsAreBounded(t *testing.T) {
	r := newRig(t)
	for id := range kafka.ProducerID(maxProducers) {
		r.transactor(id).write("a=1")
	}
	r.wantErr(r.transactor(maxProducers).try(r.guard(kafka.Verified), "a=1"), kerr.PolicyViolation)
	r.transactor(0).end(aborting)
	r.transactor(maxProducers).write("a=1")
}
