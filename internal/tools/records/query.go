package records

import (
	"context"
	"regexp"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/schema"
)

// Cluster is where to search.
type Cluster struct {
	Client *kgo.Client
	// Patience is how long a partition may give nothing but errors before it is left unread.
	Patience time.Duration
	// Steps returns how a topic was resized. It is nil on Apache Kafka, which keeps no such history.
	Steps func(ctx context.Context, topic string) ([]ext.Growth, error)
	// CheapBytes is the size up to which a search for a key reads all of a topic. Zero stands for 128 MiB.
	CheapBytes int64
}

// Query says which records are wanted. They must meet all that it has.
type Query struct {
	Topics     []string
	Pattern    *regexp.Regexp // adds the topics that it matches, but for internal ones
	Partitions []int32        // empty for all

	// From and To bound each partition, To being exclusive, and nil for the end that it has now. Timestamps may go
	// back within a log, so a time in To ends nothing: it is held against each record up to the end. So is one in
	// From, unless the query has no other condition.
	From      position.Position
	To        *position.Position
	Isolation Isolation

	Keys          [][]byte // the spellings of one key
	AllPartitions bool     // not just those where the key is likely to be
	Filter        *Filter
	Where         func(*Record) bool
	// Registry may be nil. Keys and Filter are held against what it decodes.
	Registry *schema.Registry

	Limits Limits
	// Resume has the only partitions to read, and their first offsets. It is an earlier result's Rest.
	Resume Positions
	// After has first offsets too, but other partitions are read from their starts. It is an earlier result's Reached.
	After Positions

	// OnBegin is called once the offsets are fixed. Its error is the search's.
	OnBegin func([]Part) error
	// OnProgress is called between fetches, on the goroutine that visits. It may block.
	OnProgress func(Progress)
}

// Limits bound the work of a search. Zero is no limit. A batch is fetched whole, so the last may overdraw Bytes.
type Limits struct {
	Matches int64
	Bytes   int64
	Time    time.Duration
}

// Progress is how far a search has come.
type Progress struct {
	Bytes   int64   // fetched
	Records int64   // looked at
	Matches int64   // visited
	Done    float64 // the share of the chosen offsets that is behind
	Waiting int     // partitions that do not answer for now
}

func (q *Query) isKeyed() bool { return len(q.Keys) > 0 }

// Selects reports whether the query has a condition that a record may fail.
func (q *Query) Selects() bool {
	return q.isKeyed() || q.Filter != nil || q.Where != nil || q.To != nil
}
