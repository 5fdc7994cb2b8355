// Package tools measures Partita's commands beside kcat, and doctor and the console on many partitions.
package tools

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const about = `Times partita produce, consume and a search for one key beside kcat -P, kcat -C and kcat -C | grep,
on a small input and a large one. Each runs with its defaults, from its start to its exit, against one
Partita node and a topic of 12 partitions. Both must write and read the same records.

Then times doctor and the console's pages on a node with many partitions, and fails if one takes over 5 s.
It needs free disk for a little over twice the large input.`

// Run measures both parts.
func Run(ctx context.Context, args []string) error {
	flags := rig.NewFlags("tools", about)
	small, large := size{megabytes: 1, rounds: 21}, size{megabytes: 5000, rounds: 2}
	lineBytes, many := 500, crowd{partitions: 100_000, topics: 500}
	flags.Count(&small.megabytes, "small", 100_000, "how many `megabytes` the small input has")
	flags.Count(&large.megabytes, "large", 100_000, "how many `megabytes` the large input has")
	flags.Count(&small.rounds, "small-rounds", 1000, "how many `times` each figure of the small input is measured")
	flags.Rounds(&large.rounds)
	flags.Count(&lineBytes, "line-bytes", maxLineBytes, "how many `bytes` a line has, with its key")
	flags.Count(&many.partitions, "partitions", 1_000_000, "how many `partitions` doctor and the console face")
	flags.Count(&many.topics, "topics", 10_000, "how many `topics` share them; each has a group")
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch _, err := exec.LookPath("kcat"); {
	case err != nil:
		return fmt.Errorf("%w; install kcat", err)
	case lineBytes < minLineBytes:
		return fmt.Errorf("--line-bytes must be %d or more", minLineBytes)
	case small.megabytes >= large.megabytes:
		return errors.New("--large must be more than --small")
	case many.partitions%many.topics != 0:
		return errors.New("--partitions must be a multiple of --topics")
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		r := &report.Report{Machine: s.Machine}
		for _, size := range []size{small, large} {
			if err := size.measure(ctx, s, lineBytes, r); err != nil {
				return r.Judge(), fmt.Errorf("%s: %w", size, err)
			}
			s.Clear()
		}
		err := many.measure(ctx, s, r)
		return r.Judge(), err
	})
}
