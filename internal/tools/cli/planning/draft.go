package planning

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/planfile"
)

// facts are what a cluster told. Only the brokers and topics are certain: a managed cluster may withhold the rest.
type facts struct {
	*admin.Snapshot
	topics []*admin.Topic // those to plan
	target plan.Target
}

// ages are the moments in the past that rates are measured between.
var ages = func() []time.Duration {
	list := []time.Duration{0, time.Minute, 5 * time.Minute, 15 * time.Minute}
	for hours := range 24 {
		list = append(list, time.Duration(hours+1)*time.Hour)
	}
	return list
}()

// Draft drafts a plan for the topics that match a pattern. What it cannot learn it leaves out, and says so.
func Draft(
	ctx context.Context, conn *client.Conn, out *render.Output, pattern string, now time.Time,
) (planfile.Draft, error) {
	r, err := conn.Read(ctx)
	if err != nil {
		return planfile.Draft{}, conn.Explain("list topics", err)
	}
	f := facts{Snapshot: r.Snapshot, topics: matching(r.Topics, pattern)}
	if len(f.topics) == 0 {
		return planfile.Draft{}, fmt.Errorf("no topic that you may see matches %q; `partita topic list` shows them, "+
			"and `partita plan --help` how to plan a new one", pattern)
	}
	var targetErr error
	f.target, targetErr = targetOf(ctx, conn, r.Snapshot)
	var resizesErr error
	if f.target == plan.Partita {
		resizesErr = noteResizes(ctx, conn, r.Snapshot)
	}
	r.ReadSettings(ctx, f.topics...)
	r.ReadSizes(ctx)
	r.ReadGroups(ctx, admin.AllGroups)
	r.ReadOffsets(ctx, f.topics...)
	r.ReadLocalStarts(ctx)
	r.ReadHistory(ctx, ages[1:]...)

	drafted := f.draft(now)
	lacks := func(what string, err error) {
		if err != nil {
			out.Note("the draft is incomplete: %v", conn.Explain("read "+what, err))
			drafted.Remarks = append(drafted.Remarks, "Incomplete: the cluster did not tell "+what+".")
		}
	}
	lacks("which broker it runs", targetErr)
	lacks("which partitions are retired", resizesErr)
	lacks("the topics' settings", r.Gaps[admin.TopicSettings].Err)
	lacks("the sizes on disk", r.Gaps[admin.LogDirs].Err)
	lacks("the groups", cmp.Or(r.Gaps[admin.Members].Err, r.Gaps[admin.Commits].Err))
	lacks("the traffic", r.Gaps[admin.Offsets].Err)
	return drafted, nil
}

func matching(topics []*admin.Topic, pattern string) []*admin.Topic {
	return slices.DeleteFunc(slices.Clone(topics), func(t *admin.Topic) bool {
		matches, _ := path.Match(pattern, t.Name) // the caller has checked it
		return !matches || t.Internal || kafka.IsInternalTopic(t.Name)
	})
}

func noteResizes(ctx context.Context, conn *client.Conn, s *admin.Snapshot) error {
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	resizes, err := conn.Resizes(ctx)
	s.NoteResizes(resizes)
	return err
}

func targetOf(ctx context.Context, conn *client.Conn, s *admin.Snapshot) (plan.Target, error) {
	if s.Software == admin.KafkaZooKeeper {
		return plan.KafkaZooKeeper, nil
	}
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	partita, err := conn.IsPartita(ctx)
	if partita {
		return plan.Partita, nil
	}
	return plan.Kafka, err
}
