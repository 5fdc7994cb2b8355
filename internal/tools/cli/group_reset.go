package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/position"
)

type resetFlags struct {
	earliest, latest, dryRun, share bool
	offset, shift                   int64
	time, group                     string
	topics                          []string
}

func groupResetCommand(c *cluster) *cobra.Command {
	var f resetFlags
	command := &cobra.Command{
		Use:   "reset GROUP",
		Short: "Move a stopped group's commits",
		Long: `Move the commits of a group that has no members. The change is made at once, unless --dry-run is given.

An offset outside a partition becomes its nearest end. With --topic the group need not exist yet.

In a share group it moves the start offsets, and what was acknowledged past them is delivered again.`,
		Example: `  partita group reset billing --to-earliest --dry-run
  partita group reset billing --to-time 2h --topic orders
  partita group reset billing --shift-by 1 --topic orders:3    # skip one record
  partita group reset jobs --share --to-group billing          # a share group takes over`,
		Args: oneName("group"),
		RunE: func(command *cobra.Command, args []string) error {
			target, targetErr := f.target(command)
			scope, scopeErr := parseScope(f.topics)
			if err := cmp.Or(targetErr, scopeErr); err != nil {
				return err
			}
			r := groupReset{
				Group: args[0], DryRun: f.dryRun, target: target, scope: scope, share: f.share, model: f.group,
			}
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				return r.run(ctx, conn, c.out)
			})
		},
	}
	flags := command.Flags()
	flags.BoolVar(&f.earliest, "to-earliest", false, "move to the oldest record")
	flags.BoolVar(&f.latest, "to-latest", false, "move to the end, skipping all records")
	flags.Int64Var(&f.offset, "to-offset", 0, "move to `OFFSET`")
	flags.StringVar(&f.time, "to-time", "",
		"move to the first record at or after `TIME`, such as 2026-01-31T09:30:00Z, or 2h for two hours ago")
	flags.Int64Var(&f.shift, "shift-by", 0, "move each commit forward by `N`, or back if N is negative")
	flags.StringVar(&f.group, "to-group", "",
		"move to where another `GROUP` is, or to the oldest record where it has no commit")
	flags.BoolVar(&f.share, "share", false, "if the group does not exist, create it as a share group")
	flags.StringArrayVarP(&f.topics, "topic", "t", nil,
		"move only `TOPIC`, or TOPIC:0,3-5; repeatable (default: every topic with a commit)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the change without making it")
	return command
}

func (f resetFlags) target(command *cobra.Command) (position.Position, error) {
	err := atMostOne(command, "to-earliest", "to-latest", "to-offset", "to-time", "to-group", "shift-by")
	if err != nil {
		return position.Position{}, err
	}
	switch given := command.Flags().Changed; {
	case f.earliest:
		return position.Position{Kind: position.Beginning}, nil
	case f.latest:
		return position.Position{Kind: position.BeforeEnd}, nil
	case f.offset < 0:
		return position.Position{}, render.Invalid(
			"--to-offset cannot be negative; use --to-earliest, --to-latest or --shift-by")
	case given("to-offset"):
		return position.Position{Kind: position.Exact, N: f.offset}, nil
	case given("shift-by"):
		return position.Position{Kind: position.Shifted, N: f.shift}, nil
	case given("to-group"):
		return position.Position{Kind: position.Shifted}, names("group")(command, []string{f.group})
	case given("to-time"):
		at, err := position.ParseTime(f.time, time.Now())
		if err != nil {
			return position.Position{}, render.Invalid("--to-time: %w", err)
		}
		return position.Position{Kind: position.AtTime, Time: at}, nil
	}
	return position.Position{}, render.Invalid(
		"say where to move the group, with --to-earliest, --to-latest, --to-offset, --to-time, --to-group " +
			"or --shift-by")
}

// parseScope reads TOPIC or TOPIC:PARTITIONS. A topic without a list stands for all its partitions.
func parseScope(texts []string) (map[string][]int32, error) {
	scope := map[string][]int32{}
	for _, text := range texts {
		topic, list, hasList := strings.Cut(text, ":")
		if _, repeated := scope[topic]; repeated || topic == "" || len(topic) > maxNameBytes {
			return nil, render.Invalid("--topic %q: name each topic once, as TOPIC or TOPIC:0,3-5", text)
		}
		scope[topic] = nil
		if hasList {
			var err error
			scope[topic], err = parsePartitions(list)
			if err != nil {
				return nil, err
			}
		}
	}
	return scope, nil
}

type groupReset struct {
	Group  string       `json:"name"`
	DryRun bool         `json:"dry_run"`
	Moves  []commitMove `json:"partitions"`

	target position.Position
	scope  map[string][]int32
	share  bool
	model  string // the group from whose commits target is measured, if not its own
}

type commitMove struct {
	Topic     string        `json:"topic"`
	Partition int32         `json:"partition"`
	Old       *kafka.Offset `json:"old_offset"`
	New       kafka.Offset  `json:"new_offset"`
	Lag       int64         `json:"new_lag"`
}

func (r *groupReset) run(ctx context.Context, conn *client.Conn, out *render.Output) error {
	_, group, err := lookUpGroup(ctx, conn, r.Group)
	if err != nil {
		return err
	}
	isNew := group == nil
	if isNew {
		group = &admin.Group{}
	}
	model, err := r.findModel(ctx, conn, group)
	if err != nil {
		return err
	}
	active := len(group.Members)+len(group.OpaqueMembers) > 0
	switch {
	case r.share && !isNew && !group.Shares():
		return fmt.Errorf("group %q is a %s group, and cannot become a share group; choose a new name, and pass "+
			"--to-group to start where this one is", r.Group, group.Type)
	case isNew && len(r.scope) == 0 && r.model == "":
		return fmt.Errorf("group %q does not exist; see `partita group list`, or name a --topic to start it on",
			r.Group)
	case active && !r.DryRun:
		return r.activeError()
	}
	r.share = r.share || group.Shares()
	if r.share {
		if err := conn.CheckShareGroups(ctx); err != nil {
			return err
		}
	}
	if err := r.plan(ctx, conn, group, model); err != nil {
		return err
	}
	switch {
	case isNew && !r.share:
		out.Note("group %q does not exist yet; a reset creates it, and with --share as a share group", r.Group)
	case isNew:
		out.Note("group %q does not exist yet; a reset creates it", r.Group)
	case active:
		out.Note("group %q is active, so its consumers must stop before a real reset", r.Group)
	}
	if !r.DryRun {
		if err := r.commit(ctx, conn); err != nil {
			return err
		}
	}
	return render.Report(out, r, r.text)
}

// findModel returns the group whose commits a shift starts from.
func (r *groupReset) findModel(ctx context.Context, conn *client.Conn, own *admin.Group) (*admin.Group, error) {
	if r.model == "" {
		return own, nil
	}
	_, model, err := lookUpGroup(ctx, conn, r.model)
	if err == nil && model == nil {
		err = fmt.Errorf("--to-group: group %q does not exist; `partita group list` shows those that do", r.model)
	}
	return model, err
}

func (r *groupReset) activeError() error {
	return fmt.Errorf(
		"group %q is active, and its members would overwrite a reset; stop the consumers that %s shows, then try again",
		r.Group, render.Command("group describe", r.Group))
}

func (r *groupReset) plan(ctx context.Context, conn *client.Conn, group, model *admin.Group) error {
	topics := slices.Sorted(maps.Keys(r.scope))
	if len(topics) == 0 {
		topics = model.Topics()
	}
	for _, name := range topics {
		topic, err := conn.Topic(ctx, name)
		if err != nil {
			return err
		}
		partitions, err := client.SelectPartitions(topic, r.scope[name])
		if err != nil {
			return err
		}
		landmarks, err := conn.Landmarks(ctx, name, partitions, r.target)
		if err != nil {
			return err
		}
		r.Moves = append(r.Moves, r.planMoves(name, landmarks, group, model)...)
	}
	switch {
	case len(r.Moves) > 0:
		return nil
	case r.target.Kind == position.Shifted && r.model == "":
		return fmt.Errorf("group %q has no commit there to shift; use --to-offset instead", r.Group)
	}
	return fmt.Errorf("group %q has no commits; name a topic with --topic", model.Name)
}

// planMoves leaves a partition without a commit alone when the target is a shift.
func (r *groupReset) planMoves(
	topic string, landmarks map[int32]position.Landmarks, group, model *admin.Group,
) []commitMove {
	var moves []commitMove
	for _, partition := range slices.Sorted(maps.Keys(landmarks)) {
		marks := landmarks[partition]
		marks.Committed = model.Commit(topic, partition)
		if r.target.Kind == position.Shifted && marks.Committed < 0 && r.model == "" {
			continue
		}
		offset := r.target.Resolve(marks)
		moves = append(moves, commitMove{
			Topic: topic, Partition: partition, Old: ifKnown(group.Commit(topic, partition)), New: offset,
			Lag: kafka.LagOf(offset, kafka.LogRange{Start: marks.Start, HighWatermark: marks.HighWatermark}).AtLeast,
		})
	}
	return moves
}

func (r *groupReset) commit(ctx context.Context, conn *client.Conn) error {
	var offsets kadm.Offsets
	for _, move := range r.Moves {
		offsets.Add(kadm.Offset{
			Topic: move.Topic, Partition: move.Partition, At: int64(move.New), LeaderEpoch: int32(kafka.NoEpoch),
		})
	}
	err := conn.MoveGroup(ctx, r.Group, r.share, offsets)
	// A member that joined since the check makes the coordinator refuse an outsider's commit.
	if refusedAsActive(err) {
		return r.activeError()
	}
	return conn.Explain(fmt.Sprintf("reset group %q", r.Group), err)
}

func (r *groupReset) text(page *render.Page) {
	what := fmt.Sprintf("group %s on %s", r.Group, words.Count(len(r.Moves), "partition"))
	if r.target.Kind == position.AtTime {
		what += " to " + r.target.Time.Format(time.RFC3339)
	}
	if r.DryRun {
		page.Line("Would reset %s; nothing was changed.", what)
	} else {
		page.Line("Reset %s.", what)
	}
	rows := make([][]string, len(r.Moves))
	for i, move := range r.Moves {
		rows[i] = []string{
			move.Topic, fmt.Sprint(move.Partition), render.Number(move.Old), fmt.Sprint(move.New), fmt.Sprint(move.Lag),
		}
	}
	page.Table([]string{"TOPIC", "PARTITION", "OLD", "NEW", "LAG"}, rows)
}
