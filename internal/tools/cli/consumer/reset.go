package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// resetOptions honours auto.offset.reset=none: the run fails rather than choose where a group goes on.
func (r *run) resetOptions(ctx context.Context) ([]kgo.Opt, error) {
	if !r.conn.Settings.Consumer.NoReset || r.FromGiven {
		return nil, nil
	}
	commits, err := r.conn.Admin.FetchOffsets(ctx, r.Group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, r.conn.Explain(fmt.Sprintf("read the commits of group %q", r.Group), err)
	}
	var adrift []int32
	for partition, marks := range r.landmarks {
		if commit, found := commits.Lookup(r.Topic, partition); !found || kafka.Offset(commit.At) < marks.Start {
			adrift = append(adrift, partition)
		}
	}
	if len(adrift) > 0 {
		slices.Sort(adrift)
		return nil, fmt.Errorf("group %q has no commit that is still in the log for partition %s, and the file's "+
			"auto.offset.reset forbids choosing a place; give --from, or set the commits with %s",
			r.Group, words.Ranges(adrift), render.Command("group reset", r.Group))
	}
	return []kgo.Opt{kgo.ConsumeResetOffset(kgo.NoResetOffset())}, nil
}
