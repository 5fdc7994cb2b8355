// Package consumer prints a topic's records, alone or as a member of a group.
//
// A run has three goroutines: one polls and prints, one watches the cluster,
// and one watches for the output to close. A fourth may wait for the end. The
// first to have a reason ends the run.
// A record is marked for commit, or accepted in a share group, only after its line has been written.
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/schema"
)

// Options describes one run.
type Options struct {
	Topic      string
	Group      string  // empty for none
	ShareGroup string  // empty for none; it rules out Group, Partitions, From and UntilEnd
	Partitions []int32 // empty for all, those added later included

	From      position.Position // in a group, only for partitions without a commit
	FromGiven bool              // the user typed From, and should hear if commits override it
	Max       int64             // records to print; zero for no limit
	UntilEnd  bool

	Format          Format
	Registry        *schema.Registry // nil for none
	ShowAssignments bool
}

func (o Options) takesNewPartitions() bool {
	return len(o.Partitions) == 0 && !o.UntilEnd && o.ShareGroup == ""
}

// errFinished ends a run that has done what was asked.
var errFinished = errors.New("finished")

const (
	fetchWait = 500 * time.Millisecond
	// writeGrace is how long a stopping run waits for a write that a slow reader holds up.
	writeGrace = 2 * time.Second
)

type run struct {
	Options
	conn *client.Conn
	out  *render.Output

	topic      kadm.TopicDetail
	starts     map[int32]kafka.Offset       // where From is in each chosen partition
	landmarks  map[int32]position.Landmarks // as they were at the start
	shown      atomic.Int64                 // how many partitions the topic's metadata had at the last look
	ordering   *ordering                    // nil in a group, which the broker orders
	progress   *progress
	caughtUp   chan struct{} // closed when the partitions that are held are first at their ends
	reader     *kgo.Client
	connected  chan struct{} // closed once reader is set, which its callbacks may precede
	leaving    atomic.Bool
	pollBegan  atomic.Pointer[time.Time] // nil unless a group's member is waiting for records
	newToTopic bool                      // the user has yet to hear that the share group may skip what the topic holds
}

// Run prints records until the options, the end of ctx or a closed output
// stop it, none of which is an error. It then commits and leaves its group.
func Run(ctx context.Context, conn *client.Conn, options Options, out *render.Output) error {
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { stop(errFinished) })()

	r := &run{Options: options, conn: conn, out: out, connected: make(chan struct{})}
	if err := r.start(running); err != nil {
		stop(err)
		return outcome(running)
	}
	defer r.reader.Close()

	go func() { stop(r.watchCluster(running)) }()
	go func() { stop(watchOutput(running, out.Stdout)) }()
	if r.ShareGroup != "" {
		return r.share(running, stop)
	}
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		stop(r.print(running))
	}()
	if r.UntilEnd {
		go func() { stop(r.awaitEnd(running)) }()
	}

	<-running.Done()
	select {
	case <-printed:
	case <-time.After(writeGrace):
	}
	return cmp.Or(outcome(running), r.leave(context.WithoutCancel(ctx), outcome(running)))
}

func outcome(running context.Context) error {
	if cause := context.Cause(running); !errors.Is(cause, errFinished) {
		return cause
	}
	return nil
}

// start fixes the first and last offsets, then begins to fetch.
func (r *run) start(ctx context.Context) error {
	ctx, cancel := r.conn.Bound(ctx)
	defer cancel()
	landmarks, err := r.survey(ctx)
	if err != nil {
		return err
	}
	r.landmarks = landmarks
	r.shown.Store(int64(len(r.topic.Partitions)))
	r.starts = make(map[int32]kafka.Offset, len(landmarks))
	ends := make(map[int32]kafka.Offset, len(landmarks))
	for partition, marks := range landmarks {
		r.starts[partition], ends[partition] = r.From.Resolve(marks), marks.End
	}
	if err := checkOffset(r.From, r.starts, r.out); err != nil {
		return err
	}
	if r.UntilEnd {
		r.caughtUp = make(chan struct{})
		r.progress = newProgress(ends, sync.OnceFunc(func() { close(r.caughtUp) }))
	}

	settings := r.conn.Settings.Consumer
	options := slices.Concat([]kgo.Opt{
		kgo.FetchMaxWait(fetchWait),
		kgo.FetchIsolationLevel(settings.Isolation()),
		kgo.KeepControlRecords(), // a transaction's marker may be the last offset before the end
	}, settings.Options)
	switch {
	case r.ShareGroup != "":
		if err := r.startSharing(ctx); err != nil {
			return err
		}
	case r.Group == "":
		r.assignDirectly()
		r.ordering, err = newOrdering(ctx, r)
		if err != nil {
			return err
		}
		if len(r.Partitions) == 0 {
			options = append(options, client.Ordering())
		}
	default:
		if err := r.noteCommits(ctx); err != nil {
			return err
		}
		reset, err := r.resetOptions(ctx)
		if err != nil {
			return err
		}
		options = slices.Concat(options, r.groupOptions(), reset, settings.GroupOptions)
	}
	r.reader, err = r.conn.NewClient(options...)
	close(r.connected)
	return err
}

func (r *run) survey(ctx context.Context) (map[int32]position.Landmarks, error) {
	var err error
	r.topic, err = r.conn.Topic(ctx, r.Topic)
	if err != nil {
		return nil, err
	}
	partitions, err := client.SelectPartitions(r.topic, r.Partitions)
	if err != nil {
		return nil, err
	}
	return r.conn.Landmarks(ctx, r.Topic, partitions, r.From)
}

// checkOffset speaks up when an offset that the user named is not there to read. It takes where each partition
// will begin instead, which is the nearest offset that it has.
func checkOffset(from position.Position, starts map[int32]kafka.Offset, out *render.Output) error {
	if from.Kind != position.Exact {
		return nil
	}
	offset, highest := kafka.Offset(from.N), kafka.Offset(0)
	var deleted []int32
	for partition, start := range starts {
		highest = max(highest, start)
		if offset < start {
			deleted = append(deleted, partition)
		}
	}
	if offset > highest {
		return render.Invalid(
			"offset %d is past the end, which is %d; give a lower one, or put @ before a time in milliseconds",
			offset, highest)
	}
	if len(deleted) > 0 {
		out.Note("offset %d has been deleted from partition %s; reading from the oldest record there",
			offset, words.Ranges(deleted))
	}
	return nil
}

func (r *run) assignDirectly() {
	partitions := slices.Collect(maps.Keys(r.starts))
	r.announce("assigned", partitions)
	r.progress.assign(partitions)
	for partition, start := range r.starts {
		r.progress.advance(partition, start)
	}
}

type assignmentJSON struct {
	Event      string  `json:"event"`
	Topic      string  `json:"topic"`
	Partitions []int32 `json:"partitions"`
}

func (r *run) announce(event string, partitions []int32) {
	if r.ShowAssignments {
		announce(r.out, event, r.Topic, partitions)
	}
}

// announce reports an assignment change on standard error, which keeps standard output for records.
func announce(out *render.Output, event, topic string, partitions []int32) {
	switch {
	case out.JSON:
		sorted := append([]int32{}, slices.Sorted(slices.Values(partitions))...)
		fmt.Fprintf(out.Stderr, "%s",
			render.AppendJSON(nil, assignmentJSON{Event: event, Topic: topic, Partitions: sorted}))
	case len(partitions) == 0:
		out.Note("%s no partitions of %s", event, topic)
	default:
		out.Note("%s %s %s", event, topic, words.Ranges(partitions))
	}
}
