package machine_test

import (
	"errors"
	"reflect"
	"time"

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/coordinator/txn/machine"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

// world does a driver's duties, with a log in memory and a clock that moves when told.
type world struct {
	machine *machine.Machine
	log     []*record.Transaction
	now     kafka.Timestamp
	config  config.Transactions
	lastID  kafka.ProducerID
}

func newWorld() *world {
	return &world{
		machine: machine.New(), now: 1_000_000,
		config: config.Transactions{MaxTimeout: 15 * time.Minute, IDExpiry: time.Hour, MaxIDs: 100},
	}
}

func (w *world) env() machine.Env {
	return machine.Env{Now: w.now, Config: w.config, Node: w.machine.Usage(), FreshID: kafka.NoProducer}
}

func (w *world) store(t *record.Transaction) {
	if err := w.machine.CheckTransition(t); err != nil {
		invariant.Violated("%s: %v", show(t), err)
	}
	w.log = append(w.log, t)
	w.machine.Apply(t)
}

func (w *world) ask(request func(machine.Env) machine.Decision) machine.Decision {
	env := w.env()
	d := request(env)
	if errors.Is(d.Err, machine.ErrNeedsProducerID) {
		w.lastID++
		env.FreshID = w.lastID
		d = request(env)
	}
	if d.Store != nil {
		w.store(d.Store)
	}
	return d
}

func (w *world) init(id string, timeout time.Duration, was record.Producer) machine.Decision {
	return w.ask(func(env machine.Env) machine.Decision { return w.machine.InitProducerID(env, id, timeout, was) })
}

func (w *world) add(id string, client record.Producer, partitions []kafka.TopicPartition) machine.Decision {
	return w.ask(func(env machine.Env) machine.Decision {
		return w.machine.AddPartitionsToTxn(env, id, client, partitions)
	})
}

func (w *world) end(id string, client record.Producer, commit, bump bool) machine.Decision {
	return w.ask(func(env machine.Env) machine.Decision { return w.machine.EndTxn(env, id, client, commit, bump) })
}

// advance returns the next deadline of the ids that had none meanwhile.
func (w *world) advance(span time.Duration) kafka.Timestamp {
	w.now += kafka.Timestamp(span.Milliseconds())
	due, next := w.machine.Due(w.env())
	for _, t := range due {
		w.store(t)
	}
	return next
}

func (w *world) jump(id string, epoch kafka.ProducerEpoch) {
	t := *w.machine.Find(id)
	t.Producer.Epoch = epoch
	w.store(&t)
}

type failer interface {
	Fatalf(format string, args ...any)
}

// failover goes on with a machine that knows only the log's bytes, and checks that nothing is lost by that.
func (w *world) failover(t failer) {
	successor := machine.New()
	for _, stored := range w.log {
		decoded, err := record.Decode(stored.Encode(extra.InHeaders))
		if err != nil {
			t.Fatalf("%s: %v", show(stored), err)
		}
		successor.Apply(decoded)
	}
	if !reflect.DeepEqual(successor, w.machine) {
		t.Fatalf("the log yields %+v, and the machine was %+v", successor, w.machine)
	}
	w.machine = successor
}
