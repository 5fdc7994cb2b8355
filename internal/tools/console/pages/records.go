package pages

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/console/source"
)

type recordsView struct {
	Head                    topicHead
	AskedPartition, AskedAt string
	Problem                 string
	*admin.Partition
	Records      []source.Record // the newest first
	Older, Newer *kafka.Offset
}

// LastPartition bounds the form's field.
func (r recordsView) LastPartition() int { return r.Head.Partitions - 1 }

func recordsPage(v *visit) (any, error) {
	r, t, head, err := v.readTopic()
	if err != nil {
		return nil, err
	}
	view := recordsView{
		Head: head, AskedPartition: cmp.Or(strings.TrimSpace(v.FormValue("partition")), "0"),
		AskedAt: strings.TrimSpace(v.FormValue("offset")),
	}
	number, err := strconv.ParseUint(view.AskedPartition, 10, 31)
	offset, offsetErr := strconv.ParseUint(cmp.Or(view.AskedAt, "0"), 10, 63)
	p := r.Partition(t.Name, int32(number))
	switch {
	case err != nil || p == nil:
		view.Problem = fmt.Sprintf("There is no partition %.20q. Give a number from 0 to %d.",
			view.AskedPartition, view.LastPartition())
	case offsetErr != nil:
		view.Problem = fmt.Sprintf("%.30q is not an offset. Give a whole number, or nothing for the newest records.",
			view.AskedAt)
	default:
		r.ReadOffsets(v.Context(), &admin.Topic{Name: t.Name, Partitions: []*admin.Partition{p}})
		v.noteGaps(r.Snapshot)
		if p.Log == nil {
			view.Problem = fmt.Sprintf("No leader answers for partition %d, so it cannot be read.", p.Number)
			break
		}
		from := kafka.Offset(offset)
		if view.AskedAt == "" {
			from = p.Log.Stable - source.PageRecords
		}
		return &view, view.read(v, t, p, min(max(from, p.Log.Start), p.Log.Stable))
	}
	return &view, nil
}

func (r *recordsView) read(v *visit, t *admin.Topic, p *admin.Partition, from kafka.Offset) error {
	page, err := v.source.Records(v.Context(), t, p, from)
	if err != nil {
		return err
	}
	r.Partition, r.Records = p, page.Records
	slices.Reverse(r.Records)
	if from > p.Log.Start {
		r.Older = new(max(from-source.PageRecords, p.Log.Start))
	}
	if page.Next < p.Log.Stable {
		r.Newer = &page.Next
	}
	return nil
}
