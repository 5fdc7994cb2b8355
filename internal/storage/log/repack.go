package log

import (
	"context"
	"errors"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// Repack copies the log's batches out of the chosen files, verified, and merges neighbouring extents. It steps over
// damage. Files tells afterwards what could not be moved.
func (l *Log) Repack(ctx context.Context, in func(datafile.ID) bool, policy *Config, out Packer) error {
	s := &series{log: l, truncationEpoch: l.TruncationEpoch()}
	for from := kafka.Offset(0); ; {
		views, start := l.planRepack(in, from, policy)
		if len(views) == 0 {
			return nil
		}
		run := firstRun(views, policy, out.ExtentBytes())
		err := l.move(s, run, start, out)
		switch damage, damaged := errors.AsType[*Damage](err); {
		case damaged && damage.To > from: // it is in an extent of its own now, so the same run comes out shorter
		case err != nil && !errors.Is(err, errMoved):
			return err
		default:
			from = run[len(run)-1].end
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// planRepack returns the first neighbours above an offset that are to move, and the log's start.
func (l *Log) planRepack(in func(datafile.ID) bool, from kafka.Offset, policy *Config) ([]view, kafka.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var views []view
	for i := l.firstAbove(from); i < len(l.extents) && l.failure == nil && len(views) < datafile.MaxBatches; i++ {
		e := &l.extents[i]
		moves := in(e.file()) && !e.damaged
		if len(views) > 0 && (!moves || !l.mayMerge(&views[0].extent, e, policy)) {
			break
		}
		if moves {
			views = append(views, l.view(i, noLimit))
		}
	}
	return views, l.Start
}

// mayMerge reports whether compaction would treat two extents alike, so that merging them takes nothing from it.
func (l *Log) mayMerge(first, later *extent, policy *Config) bool {
	sameLag := !policy.Compact || policy.MinCompactionLagMs == 0 ||
		later.age() <= after(first.age(), policy.MinCompactionLagMs/retentionShare)
	return sameLag && l.segment.holds(first) == l.segment.holds(later) &&
		(first.end <= l.cleanedTo) == (later.end <= l.cleanedTo)
}

func (l *Log) move(s *series, run []view, start kafka.Offset, out Packer) error {
	w, err := newExtentWriter(out, run, start)
	if err != nil {
		return err
	}
	for i := 0; i < len(run) && err == nil; i++ {
		err = run[i].walkFrom(start, func(c *cursor) bool { return w.write(c, c.Header, c.data) })
		err = errors.Join(l.conclude(err), w.pack.Err())
	}
	if err != nil {
		w.discard()
		return err
	}
	out.Add(w.finish(s, run))
	return nil
}

// Files visits the file of each extent.
func (l *Log) Files(visit func(datafile.ID)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.extents {
		visit(l.extents[i].file())
	}
}
