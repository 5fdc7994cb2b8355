package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/storage/store"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// withDataRepair gives the command that repairs a topic its other form, which is for a stopped node.
func withDataRepair(command *cobra.Command, out *render.Output) *cobra.Command {
	data := command.Flags().String("data", "", "salvage the stopped node in `DIR`, in place of a topic")
	command.Long += `

With --data, salvage a node that cannot start because its manifest.db, a table or its journal is damaged. What
is replaced is kept aside, and a sound directory is left as it is.`
	command.Example += "\n  partita repair --data /var/lib/partita"
	checkTopic, repairTopic := command.Args, command.RunE
	command.Args = func(command *cobra.Command, args []string) (err error) {
		if !command.Flags().Changed("data") {
			return checkTopic(command, args)
		}
		if len(args) > 0 {
			return errors.New("--data salvages a whole node, and takes no topic")
		}
		command.Flags().Visit(func(flag *pflag.Flag) {
			if flag.Name != "data" && flag.Name != "json" {
				err = fmt.Errorf("--%s does not apply with --data", flag.Name)
			}
		})
		return err
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flags().Changed("data") {
			return repairData(command.Context(), out, *data)
		}
		return repairTopic(command, args)
	}
	return command
}

// dataRepair is the result of repair --data.
type dataRepair struct {
	Replicas int              `json:"replicas"`
	Findings []string         `json:"findings"`
	Doubted  []doubtedReplica `json:"doubted"`
	Aside    *string          `json:"aside"`
}

type doubtedReplica struct {
	Topic       string        `json:"topic"` // its id, if the metadata does not have it
	Partition   int32         `json:"partition"`
	StartOffset int64         `json:"start_offset"`
	EndOffset   int64         `json:"end_offset"`
	Rebuilt     bool          `json:"rebuilt"`
	Lost        []offsetRange `json:"lost"`
	Gaps        []offsetRange `json:"gaps"`
}

func repairData(ctx context.Context, out *render.Output, path string) error {
	node, err := openStoppedNode(path)
	if err != nil {
		return err
	}
	defer node.Close()
	copies, release := node.bucketCopies(ctx)
	defer release()
	repaired, err := store.Repair(ctx, node.FS, copies)
	if err != nil && len(repaired.Findings) > 0 {
		return fmt.Errorf("the repair did not finish: %w; it is safe to run again", err)
	}
	if err != nil {
		return err
	}
	r := dataRepair{
		Replicas: repaired.Logs, Findings: append([]string{}, repaired.Findings...), Doubted: []doubtedReplica{},
	}
	if repaired.Aside != "" {
		r.Aside = &repaired.Aside
	}
	for _, l := range repaired.Doubted {
		name := l.ID.Topic.String()
		if topic := node.image.TopicByID(l.ID.Topic); topic != nil {
			name = topic.Name
		}
		r.Doubted = append(r.Doubted, doubtedReplica{
			Topic: name, Partition: int32(l.ID.Partition), StartOffset: int64(l.Start), EndOffset: int64(l.End),
			Rebuilt: l.Rebuilt, Lost: offsetRanges(l.Lost), Gaps: offsetRanges(l.Gaps),
		})
	}
	return render.Report(out, r, r.text)
}

func (r dataRepair) text(page *render.Page) {
	if r.Aside == nil {
		page.Line("The manifest, the tables and the journal of %s can be read. Nothing was changed.",
			words.Count(r.Replicas, "replica"))
		page.Line("Stored records were not read; `partita repair TOPIC` verifies those on a running node.")
		return
	}
	for _, finding := range r.Findings {
		page.Line("Found: %s", finding)
	}
	page.Line("")
	page.Line("Salvaged %s. The files that were replaced are in %s; delete that once you are content.",
		words.Count(r.Replicas, "replica"), *r.Aside)
	page.Line("Any of them may lack its last records, or have some that were deleted, if the damage hid those changes.")
	page.Line("The node will tell its cluster that it may have lost records, so that intact replicas win.")
	if len(r.Doubted) == 0 {
		return
	}
	page.Line("")
	rows := make([][]string, len(r.Doubted))
	for i, d := range r.Doubted {
		state := "kept"
		if d.Rebuilt {
			state = "rebuilt"
		}
		rows[i] = []string{
			d.Topic, fmt.Sprint(d.Partition), state, fmt.Sprint(d.StartOffset), fmt.Sprint(d.EndOffset),
			rangesText(d.Lost), rangesText(d.Gaps),
		}
	}
	page.Table([]string{"TOPIC", "PARTITION", "STATE", "START", "END", "LOST", "GAPS"}, rows)
	page.Line("")
	page.Line("In a rebuilt replica, records that were deleted, compacted or truncated may have returned.")
	page.Line("Where an offset was stored twice, the higher leader epoch has won, and then the later copy.")
	page.Line("LOST offsets are marked as damaged: start the node, and run `partita repair TOPIC`.")
	page.Line("No file has the offsets in GAPS, be it for compaction, deletion or damage. Consumers pass over them.")
}
