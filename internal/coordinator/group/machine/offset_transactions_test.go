package machine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// txnWorld is a world whose log keeps its order, which transactions depend on.
type txnWorld struct {
	*world
	records []record.Raw
}

const plain = kafka.NoProducer

var txnPartition = []kafka.TopicPartition{{Topic: "t"}}

func newTxnWorld(t failer) *txnWorld {
	w := &txnWorld{world: newWorld(t)}
	w.onAppend = func(records []record.Raw, err error) {
		if err == nil {
			w.records = append(w.records, records...)
		}
	}
	w.createTopic("t")
	return w
}

func (w *txnWorld) commit(producer kafka.ProducerID, offset kafka.Offset) error {
	req := CommitRequest{Claim: Claim{Group: "g", Generation: NoGeneration}, RetentionMs: DefaultRetention}
	req.Offsets = []Offset{{TopicID: w.image.Topic("t").ID, Offset: offset}}
	if producer != plain {
		req.Txn = &record.Txn{Producer: producer}
	}
	_, effects, err := w.machine.CommitOffsets(w.env(), req)
	return cmp.Or(w.carryOut(effects), err)
}

func (w *txnWorld) end(producer kafka.ProducerID, commit bool) error {
	return w.carryOut(w.machine.CompleteTransaction(w.env(), kafka.Marker{Producer: producer, Commit: commit}))
}

func (w *txnWorld) reload() {
	w.machine = New()
	for _, raw := range w.records {
		w.must(w.machine.Replay(raw))
	}
	w.must(w.carryOut(w.machine.Start(w.env())))
}

func (w *txnWorld) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *txnWorld) want(offset kafka.Offset, unstable bool) {
	w.t.Helper()
	if got := w.machine.FetchOffsets(w.env(), "g", txnPartition)[0]; got.Offset != offset || got.Unstable != unstable {
		w.t.Fatalf("the group has offset %d and unstable %t, want %d and %t",
			got.Offset, got.Unstable, offset, unstable)
	}
}

// The offset is the last committed write in the log, because compaction keeps that one.
func TestOffsetsCountInTheOrderOfTheLog(t *testing.T) {
	type write struct {
		offset kafka.Offset
		open   kafka.ProducerID
	}
	rapid.Check(t, func(t *rapid.T) {
		w, writes := newTxnWorld(t), []write{{kafka.NoOffset, plain}}
		t.Repeat(map[string]func(*rapid.T){
			"commit": func(t *rapid.T) {
				next := write{kafka.Offset(len(w.records)), kafka.ProducerID(rapid.IntRange(-1, 2).Draw(t, "producer"))}
				if w.commit(next.open, next.offset) == nil {
					writes = append(writes, next)
				}
			},
			"end": func(t *rapid.T) {
				producer := kafka.ProducerID(rapid.IntRange(0, 2).Draw(t, "producer"))
				commit := rapid.Bool().Draw(t, "commit")
				if w.end(producer, commit) != nil {
					return
				}
				writes = slices.DeleteFunc(writes, func(each write) bool { return each.open == producer && !commit })
				for i := range writes {
					if writes[i].open == producer {
						writes[i].open = plain
					}
				}
			},
			"delete": func(t *rapid.T) {
				w.refusals = nil
				effects, err := w.machine.DeleteGroup(w.env(), "g")
				w.must(w.carryOut(effects))
				if w.machine.Len() > 0 || len(w.machine.committers) > 0 {
					t.Fatalf("something is left of the group; error %v", err)
				}
				writes = []write{{kafka.NoOffset, plain}}
			},
			"refuse": func(t *rapid.T) {
				w.refusals = append(make([]bool, rapid.IntRange(0, 1).Draw(t, "after")), true)
			},
			"reload": func(*rapid.T) { w.reload() },
			"": func(*rapid.T) {
				ended := slices.DeleteFunc(slices.Clone(writes), func(each write) bool { return each.open != plain })
				w.want(ended[len(ended)-1].offset, len(ended) < len(writes))
			},
		})
	})
}

func TestAnOpenTransactionHoldsOffExpiry(t *testing.T) {
	for _, earlier := range []kafka.Offset{kafka.NoOffset, 1} {
		t.Run(fmt.Sprint("after offset ", earlier), func(t *testing.T) {
			w := newTxnWorld(t)
			if earlier >= 0 {
				w.must(w.commit(plain, earlier))
			}
			w.must(w.commit(7, 2))
			w.advance(2 * w.config.OffsetRetention)
			w.want(earlier, true)
			w.must(w.end(7, true))
			w.want(2, false)
			w.advance(2 * w.config.OffsetCheckInterval)
			if w.machine.Len() > 0 {
				t.Error("the group did not expire once its transaction had ended")
			}
		})
	}
}

func TestPendingOffsetsOfDeletedTopics(t *testing.T) {
	w := newTxnWorld(t)
	recreate := func() {
		w.deleteTopic("t")
		w.createTopic("t")
		w.must(w.carryOut(w.machine.TopicsChanged(w.env())))
	}
	w.must(w.commit(plain, 1))
	recreate()
	w.must(w.commit(7, 2))
	w.advance(0) // the removal of the old topic's offset must spare the new one's
	w.must(w.end(7, true))
	w.want(2, false)

	w.must(w.commit(7, 3))
	recreate()
	w.advance(0)
	w.must(w.end(7, true))
	w.want(kafka.NoOffset, false)
	w.advance(0)
	if len(w.machine.committers) > 0 {
		t.Errorf("offsets are left in the topics %v", w.machine.committers)
	}
}

func TestARefusedMarkerCompletesNothing(t *testing.T) {
	w := newTxnWorld(t)
	w.must(w.commit(7, 2))
	w.refusals = []bool{true}
	if err := w.end(7, true); !errors.Is(err, kerr.CoordinatorNotAvailable) {
		t.Fatalf("the marker got %v", err)
	}
	w.want(kafka.NoOffset, true)
}
