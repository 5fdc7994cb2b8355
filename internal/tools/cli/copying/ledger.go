package copying

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan"
)

// commitEntries keeps one commit within the size of a batch of __consumer_offsets.
const commitEntries = 500

// ProgressGroup names the group in whose commits a copy keeps its checkpoint.
func ProgressGroup(target string) string { return plan.CopyGroupPrefix + target }

// ledger stores a checkpoint in the metadata of a group's commits, an entry for each partition.
type ledger struct {
	*lock
	source, target *topic
	stored         map[slot]entry
}

// load returns nil if there is no checkpoint. That may be of another source.
func (l *ledger) load(ctx context.Context) (*checkpoint, error) {
	commits, err := commitsOf(ctx, l.conn, l.group)
	if err != nil {
		return nil, err
	}
	l.stored = map[slot]entry{}
	for _, t := range []*topic{l.source, l.target} {
		for partition, commit := range commits[t.name] {
			if e, ok := parseEntry(commit.Metadata); ok {
				l.stored[slot{target: t == l.target, partition: int(partition)}] = e
			}
		}
	}
	first, found := l.stored[slot{target: true}]
	if !found {
		return nil, nil //nolint:nilnil // no checkpoint is no error
	}
	c, err := parseCharter(first.charter)
	if err != nil {
		return nil, fmt.Errorf("cannot read the progress in group %q: %w; use the release of partita that began "+
			"the copy, or delete the new topic and that group, and begin again", l.group, err)
	}
	return assemble(c, l.stored), nil
}

// hasSource reports whether the source's side of the checkpoint was loaded. Every save includes its partition 0.
func (l *ledger) hasSource() bool {
	_, found := l.stored[slot{}]
	return found
}

// forget has the next save store every entry, and returns a round that is later than any of the old ones.
func (l *ledger) forget() (round int64) {
	for _, e := range l.stored {
		round = max(round, e.round+1)
	}
	clear(l.stored)
	return round
}

// save stores the entries that have changed, the one with the charter last.
func (l *ledger) save(ctx context.Context, c *checkpoint) error {
	var changed []slot
	for _, t := range []*topic{l.source, l.target} {
		for partition := t.count() - 1; partition >= 0; partition-- {
			s := slot{target: t == l.target, partition: partition}
			if !l.stored[s].says(c.entry(s)) {
				changed = append(changed, s)
			}
		}
	}
	for slots := range slices.Chunk(changed, commitEntries) {
		action := fmt.Sprintf("store the copy's progress in group %q", l.group)
		if err := l.conn.Persist(ctx, action, func(ctx context.Context) error {
			return l.commit(ctx, c, slots)
		}); err != nil {
			return err
		}
		for _, s := range slots {
			l.stored[s] = c.entry(s)
		}
	}
	return nil
}

func (l *ledger) commit(ctx context.Context, c *checkpoint, slots []slot) error {
	request := kmsg.NewPtrOffsetCommitRequest()
	for _, t := range []*topic{l.source, l.target} {
		part := kmsg.OffsetCommitRequestTopic{Topic: t.name, TopicID: t.id}
		for _, s := range slots {
			if s.target != (t == l.target) || s.partition >= t.count() {
				continue
			}
			e := c.entry(s)
			// So the group's lag is the copy's, and a resize of the source waits for it as for any reader.
			commit := kmsg.NewOffsetCommitRequestTopicPartition()
			commit.Partition, commit.Offset, commit.Metadata = int32(s.partition), int64(e.offsets[0]), new(e.String())
			part.Partitions = append(part.Partitions, commit)
		}
		if len(part.Partitions) > 0 {
			request.Topics = append(request.Topics, part)
		}
	}
	err := l.commitAsHolder(ctx, request)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return cmp.Or(l.source.refresh(ctx), err)
	}
	return err
}

func commitsOf(ctx context.Context, conn *client.Conn, group string) (commits kadm.OffsetResponses, err error) {
	err = conn.Persist(ctx, fmt.Sprintf("read the commits of group %q", group), func(ctx context.Context) error {
		commits, err = conn.Admin.FetchOffsets(ctx, group)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return commits.Error()
	})
	return commits, err
}

// foreign is the error for a target that has records which the copy did not write.
func foreign(target string, partition int) error {
	return render.Invalid("topic %q holds records that this copy did not write, in partition %d; "+
		"copy to another name, or stop its producers and delete it", target, partition)
}
