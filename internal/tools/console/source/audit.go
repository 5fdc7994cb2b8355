package source

import (
	"context"
	"time"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	auditTimeout = 15 * time.Second
	// SampleBytes is what an audit may fetch.
	SampleBytes = 16_000_000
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
		NewClient: s.newClient, Timeout: auditTimeout, Own: s.sendOwn, Topics: depth.Topics,
		Holds: func(ctx context.Context) ([]ext.Holding, error) { return s.Holds(ctx, ext.HoldsQuery{}) },
	}
	if depth.Sample {
		options.SampleBytes, options.KeepKeys = SampleBytes, true
	}
	snapshot, err := admin.Watch(ctx, options, depth.Watch, nil)
	if err != nil {
		return nil, err
	}
	s.NoteUncoordinated(snapshot)
	return snapshot, nil
}

// Address is what this node advertises to clients such as the visitor.
func (s *Source) Address() string { return s.relay.Address(s.visitor.Listener) }
