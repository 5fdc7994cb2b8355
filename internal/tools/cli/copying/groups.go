package copying

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan"
)

const (
	// MaxGroups keeps their marks within the metadata of a commit.
	MaxGroups = plan.MaxCopyGroups
	mostMarks = 256
	// commitNote tells a commit that a copy has made from one of the group's own.
	commitNote = "partita topic copy"
)

// marks are the ends of rounds, oldest first. The first is where the copy began.
type marks []mark

func (m mark) equal(other mark) bool {
	return m.Source.below(other.Source) && other.Source.below(m.Source)
}

// before returns the place of the last mark that has no record which a group with these commits has yet to read.
func (m marks) before(commits offsets) int {
	return max(sort.Search(len(m), func(i int) bool { return !m[i].Source.below(commits) })-1, 0)
}

// add makes room by dropping every second mark of the older half, other than those that are needed.
func (m *marks) add(latest mark, needed []mark) {
	*m = append(*m, latest)
	if len(*m) <= mostMarks {
		return
	}
	var thinned marks
	for i, one := range *m {
		if i%2 == 0 || i > mostMarks/2 || slices.ContainsFunc(needed, one.equal) {
			thinned = append(thinned, one)
		}
	}
	*m = thinned
}

// keptMarks returns those that must outlast the run: the first, the inherited ones, and each group's.
func (a *attempt) keptMarks() (kept []mark) {
	places := []int{0}
	for _, m := range a.inherited {
		places = append(places, a.marks.before(m.Source))
	}
	for _, commits := range a.commits {
		places = append(places, a.marks.before(commits))
	}
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		kept = append(kept, a.marks[place])
	}
	return kept
}

// readCommits finds where each group stands in the source: at its start, where it has no commit or a lower one.
func (a *attempt) readCommits(ctx context.Context) error {
	if len(a.Groups) == 0 {
		return nil
	}
	starts, err := a.source.starts(ctx)
	if err != nil {
		return err
	}
	// What the source no longer shows is empty, so no group has anything left to read there.
	if copied := a.state.next.Source; len(copied) > len(starts) {
		starts = append(starts, copied[len(starts):]...)
	}
	a.commits = nil
	for _, group := range a.Groups {
		found, err := commitsOf(ctx, a.Conn, group)
		if err != nil {
			return err
		}
		commits := slices.Clone(starts)
		for partition, commit := range found[a.Source] {
			if partition >= 0 && int(partition) < len(commits) {
				commits[partition] = max(commits[partition], kafka.Offset(commit.At))
			}
		}
		a.commits = append(a.commits, commits)
	}
	return nil
}

func (a *attempt) checkGroups(ctx context.Context) error {
	for _, group := range a.Groups {
		found, err := commitsOf(ctx, a.Conn, group)
		if err != nil {
			return err
		}
		if len(found[a.Source]) > 0 {
			continue
		}
		if a.Conn.IsShareGroup(ctx, group) {
			return render.Invalid("group %q is a share group, and a copy cannot carry over which records it is done "+
				"with; leave it out, let it finish %q, and then start it on the copy with %s",
				group, a.Source, render.Command("group reset", group))
		}
		return render.Invalid("group %q has no commit on topic %q; check its name in `partita group list`, "+
			"or leave it out", group, a.Source)
	}
	return nil
}

// GroupStatus says what has become of a group's commits on the target.
type GroupStatus string

// The statuses.
const (
	Committed GroupStatus = "committed"
	// Active groups have members, and brokers take commits for those from nobody else.
	Active GroupStatus = "active"
	// Switched groups have commits of their own on the target, which stay.
	Switched GroupStatus = "switched"
)

// GroupResult is one group's part of a Result.
type GroupResult struct {
	Group  string      `json:"group"`
	Status GroupStatus `json:"status"`
	// Lag counts the target's records that it will read, and Repeats is the most of them that it has read in the
	// source. Both are null unless it is Committed.
	Lag     *int64 `json:"lag"`
	Repeats *int64 `json:"repeats"`
}

// settle gives each group the target's side of the last mark that it has read all of.
func (a *attempt) settle(ctx context.Context) (results []GroupResult, err error) {
	if err := a.readCommits(ctx); err != nil {
		return nil, err
	}
	starts, err := a.target.starts(ctx)
	if err != nil {
		return nil, err
	}
	copied := a.state.done
	for i, group := range a.Groups {
		commits := copied.Source.least(a.commits[i])
		unread, err := a.source.firstRecords(ctx, commits, copied.Source)
		if err != nil {
			return nil, err
		}
		at := a.marks[a.marks.before(unread)]
		// From a commit below the start, auto.offset.reset would by default take a consumer to the end.
		at.Target = starts.greatest(at.Target)
		result := GroupResult{Group: group}
		result.Status, err = a.commit(ctx, group, at.Target)
		if err != nil {
			return nil, err
		}
		if result.Status == Committed {
			lag := at.Target.until(copied.Target)
			result.Lag, result.Repeats = &lag, new(min(at.Source.until(commits), lag))
		}
		results = append(results, result)
	}
	return results, nil
}

// firstRecords moves offsets past markers, aborted records and gaps, which not every client commits past.
func (t *topic) firstRecords(ctx context.Context, from, until offsets) (offsets, error) {
	found := slices.Clone(until)
	return found, inParallel(ctx, len(until), func(ctx context.Context, partition int) error {
		return t.scan(ctx, partition, from[partition], until[partition], func(r *batch.Record) bool {
			found[partition] = r.Offset
			return false
		})
	})
}

// hasMembers are the refusals of a commit from outside a group that has members.
var hasMembers = []*kerr.Error{
	kerr.UnknownMemberID, kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.StaleMemberEpoch,
}

func (a *attempt) commit(ctx context.Context, group string, at offsets) (status GroupStatus, err error) {
	present, err := commitsOf(ctx, a.Conn, group)
	if err != nil {
		return "", err
	}
	for _, commit := range present[a.Target] {
		if commit.At >= 0 && commit.Metadata != commitNote {
			return Switched, nil
		}
	}
	status = Committed
	for first := 0; first < a.Partitions && status == Committed && err == nil; first += commitEntries {
		var wanted kadm.Offsets
		for partition := first; partition < min(first+commitEntries, a.Partitions); partition++ {
			wanted.Add(kadm.Offset{
				Topic: a.Target, Partition: int32(partition), At: int64(at.at(partition)),
				LeaderEpoch: int32(kafka.NoEpoch), Metadata: commitNote,
			})
		}
		err = a.Conn.Persist(ctx, fmt.Sprintf("commit for group %q", group), func(ctx context.Context) error {
			replies, err := a.Conn.Admin.CommitOffsets(ctx, group, wanted)
			err = cmp.Or(err, replies.Error())
			if code, _ := errors.AsType[*kerr.Error](err); slices.Contains(hasMembers, code) {
				status = Active
				return nil
			}
			return err
		})
	}
	return status, err
}
