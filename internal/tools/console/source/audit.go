package source

import (
	"context"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	auditTimeout = 15 * time.Second
	// SampleBytes is what an audit may fetch.
	SampleBytes = 16_000_000
	watchSteps  = 2
)

// Depth is how far an audit looks. The zero value is one look at every topic, which reads no record.
type Depth struct {
	Topics []string // patterns
	Sample bool
	Watch  time.Duration
}

// Collect reads what the doctor's rules need. A sample keeps the keys themselves, since the visitor may read them.
func (s *Source) Collect(ctx context.Context, depth Depth) (*admin.Snapshot, error) {
	options := admin.Options{
		NewClient: s.newClient, Timeout: auditTimeout, Own: s.sendOwn, Topics: depth.Topics, Damage: s.Damage,
		Holds: func(ctx context.Context) ([]ext.Holding, error) { return s.Holds(ctx, ext.HoldsQuery{}) },
	}
	if depth.Sample {
		options.SampleBytes, options.KeepKeys = SampleBytes, true
	}
	var earlier []*admin.Snapshot
	for depth.Watch > 0 && len(earlier) < watchSteps {
		look, err := admin.Look(ctx, options)
		if err != nil {
			return nil, err
		}
		earlier = append(earlier, look)
		clock.Sleep(ctx, depth.Watch/watchSteps)
	}
	snapshot, err := admin.Collect(ctx, options)
	if err != nil {
		return nil, err
	}
	snapshot.Earlier = earlier
	s.NoteUncoordinated(snapshot)
	return snapshot, nil
}

// Address is what this node advertises to clients such as the visitor.
func (s *Source) Address() string { return s.relay.Address(s.visitor.Listener) }
