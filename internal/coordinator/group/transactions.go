package group

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/kafka"
)

// CompleteTransaction writes a marker to a partition of the offsets topic, and
// waits until it is durable. The offsets that its producer committed there then count, or are gone.
func (c *Coordinator) CompleteTransaction(ctx context.Context, p kafka.Partition, marker kafka.Marker) error {
	d, err := c.runtime.At(ctx, p)
	if err != nil {
		return err
	}
	complete := event(func(m *machine.Machine, env machine.Env) machine.Effects {
		return m.CompleteTransaction(env, marker)
	})
	return d.Do(ctx, complete.on)
}

// blamesProducer tells the log's refusals that are about a transaction, and that its producer or
// coordinator must hear as they are.
func blamesProducer(err error) bool {
	codes := []error{
		kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionCoordinatorFenced, kerr.InvalidRecord,
		kerr.PolicyViolation,
	}
	return slices.ContainsFunc(codes, func(code error) bool { return errors.Is(err, code) })
}
