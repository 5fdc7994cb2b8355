package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
)

// VerificationGuard comes before a transactional append. Unless the producer's transaction
// is open here, the caller must then ask the coordinator, and set the guard's Verification (KIP-890).
func (p *Partition) VerificationGuard(
	id kafka.ProducerID, epoch kafka.ProducerEpoch,
) (guard kafka.VerificationGuard, open bool, err error) {
	a, l, err := p.acquireLeaderLog(kafka.NoEpoch)
	if err != nil {
		return guard, false, err
	}
	defer a.releaseLog()
	guard.Epoch = a.state.LeaderEpoch
	open, guard.Since, err = l.Records().InTransaction(id, epoch)
	return guard, open, a.kafkaError(err)
}

// AppendMarker ends a producer's transaction, and does not wait for that to be replicated.
// It refuses a marker that a later producer epoch or coordinator epoch has overtaken.
func (p *Partition) AppendMarker(epoch kafka.Epoch, m kafka.Marker) (AppendInfo, error) {
	return p.AppendMarkerVia(epoch, m, nil)
}

// AppendMarkerVia is AppendMarker for a coordinator, which must know of every log that the transaction can have
// reached. A log that takes no more of the producer's batches takes the marker only if it ends a transaction there.
func (p *Partition) AppendMarkerVia(epoch kafka.Epoch, m kafka.Marker, via *Via) (AppendInfo, error) {
	if m.Producer < 0 || m.ProducerEpoch < 0 {
		return AppendInfo{}, kafka.Errorf(kerr.InvalidProducerEpoch,
			"a marker needs a producer id and an epoch, not %d and %d", m.Producer, m.ProducerEpoch)
	}
	config, at := p.topic.settings.Load().Config, p.topic.manager.clock.read()
	config.Essential = true // read_committed consumers cannot go on without it
	b, err := batch.NewMarker(m, at)
	if err != nil {
		return AppendInfo{}, err
	}
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return AppendInfo{}, err
	}
	defer a.releaseLog()
	if via != nil && p.checkStay(*via) != nil {
		return AppendInfo{}, ErrMoved
	}
	if err := a.checkMinISR(); err != nil {
		return AppendInfo{}, err
	}
	_, sentTo := m.Producer.Origin(p.index)
	m.IfOpen = p.closedTo(sentTo) || p.closedTo(p.index) // an operator may give any id, and nothing may follow a seal
	if m.IfOpen && a.agreedTo() == kafka.NoOffset {
		// Another replica may have a transaction open that this one lacks.
		return AppendInfo{}, ErrUnagreed
	}
	appended, err := l.AppendMarker(&b, m, a.state.LeaderEpoch, &config, at)
	if err != nil {
		return AppendInfo{}, a.kafkaError(err)
	}
	return a.afterAppend(l, &appended, Replicated, nil), nil
}

// FindCommitted is Find among the records below the last stable offset.
func (p *Partition) FindCommitted(epoch kafka.Epoch, lookup Lookup) (log.Found, error) {
	found, err := p.Find(epoch, lookup)
	if err != nil || lookup == Earliest || lookup <= EarliestLocal {
		return found, err
	}
	if asleep, ok := p.peek(epoch); ok && !asleep.InTransaction { // all is stable
		return found, nil
	}
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return log.NotFound, err
	}
	defer a.releaseLog()
	switch stable := l.Records().Stable(); {
	case lookup == Latest:
		found.Offset = min(found.Offset, stable)
	case found.Offset >= stable:
		found = log.NotFound
	}
	return found, nil
}

// Producers describes the producers that the partition remembers.
func (p *Partition) Producers() ([]log.Producer, error) {
	a, l, err := p.acquireLeaderLog(kafka.NoEpoch)
	if err != nil {
		return nil, err
	}
	defer a.releaseLog()
	producers, err := l.Records().Producers(&p.topic.settings.Load().Config, now())
	return producers, a.kafkaError(err)
}
