package pages

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

type topicsView struct {
	Search nameFilter
	Table  topicTable
	Pager  pager
	SeeAll bool
}

func topicsPage(v *visit) (any, error) {
	ctx := v.Context()
	r, err := v.source.Read(ctx)
	if err != nil {
		return nil, err
	}
	view := topicsView{
		Search: v.nameFilter(), Table: topicTable{Sort: v.sorting("topics", "sort")}, SeeAll: v.sight.AllTopics,
	}
	var topics, internal []*admin.Topic
	for _, t := range r.Topics {
		switch {
		case !view.Search.matches(t.Name):
		case kafka.IsInternalTopic(t.Name):
			internal = append(internal, t)
		default:
			topics = append(topics, t)
		}
	}
	topics = slices.Concat(topics, internal)
	v.readResizes(r)
	readMoves(ctx, r)
	r.ReadSizes(ctx)
	recent := v.history.Recent(ctx, v.roll.Silent)
	sortRows(view.Table.Sort, topics, ranks[*admin.Topic]{
		"partitions": func(t *admin.Topic) float64 { return float64(len(t.Active())) },
		"traffic":    func(t *admin.Topic) float64 { return trafficOf(recent, t) },
		"size":       func(t *admin.Topic) float64 { return sizeOf(r.Snapshot, t).rank() },
	})
	topics, view.Pager = paginate(v, "topics", topics)
	v.readListedOffsets(r, topics)
	v.noteGaps(r.Snapshot)
	v.noteHiddenTopics()
	view.Table.Rows = v.topicRows(r.Snapshot, topics, recent)
	return view, nil
}
