package health

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/kafka"
)

func TestReadinessOfANodeWithoutReplicas(t *testing.T) {
	type ids = []kafka.NodeID
	for _, c := range []struct {
		node            metadata.Node
		members, voters ids
		want            string
	}{
		{metadata.Node{ID: 1}, ids{1, 2, 3}, ids{1, 2}, "<nil>"},
		{metadata.Node{ID: 1}, ids{1, 2, 3, 4}, ids{2, 3, 4}, "<nil>"},
		{metadata.Node{ID: 1}, ids{1, 2}, ids{2}, "<nil>"},
		{metadata.Node{ID: 1}, ids{1, 2, 3}, ids{2, 3}, "this node waits for its vote: the cluster has 2 of 3 voters"},
		{metadata.Node{ID: 1, Fenced: true}, ids{1}, ids{1}, "the controller counts this node as down or stopping"},
	} {
		if got := fmt.Sprint(readiness(imageOf(t, c.node), 1, c.members, c.voters)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestSurveyKeepsWhatNeedsAttention(t *testing.T) {
	for limit, want := range map[int][]machine.Progress{0: {}, 2: {{Group: "0", Held: 1}, {Group: "99", Lag: 99}}} {
		var s Survey
		for i := range 100 {
			s.add(machine.Progress{Group: fmt.Sprint(i), Lag: int64(i), Held: max(1-i, 0)}, limit)
			if len(s.Progress) > 2*limit {
				t.Fatalf("it holds %d pairs under a limit of %d", len(s.Progress), limit)
			}
		}
		s.trim(limit)
		if !slices.Equal(s.Progress, want) || s.Omitted != 100-limit || s.MaxLag != 99 || s.Held != 1 {
			t.Errorf("with a limit of %d: %+v", limit, s)
		}
	}
}

// The other node may know of more topics and partitions, and its answer may end anywhere.
func TestMergeTakesWhatItCanRead(t *testing.T) {
	known, other := kafka.TopicID{1}, kafka.TopicID{2}
	body := kbin.AppendVarlong(kbin.AppendArrayLen(kbin.AppendUuid(nil, other), 1), 9)
	body = kbin.AppendArrayLen(kbin.AppendUuid(body, known), 3)
	first := len(body)
	body = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendVarlong(body, 7), -1), 8)
	for size := range len(body) + 1 {
		w, want := watermarks{known: {kafka.NoOffset, 5}}, []kafka.Offset{kafka.NoOffset, 5}
		if size == first+3 {
			want[0] = 7
		}
		w.merge(envelope.Seal(kindAnswer, 0, body[:size]))
		if !slices.Equal(w[known], want) || len(w) != 1 {
			t.Errorf("after %d bytes: got %v, want %v", size, w, want)
		}
	}
}

func FuzzMerge(f *testing.F) {
	known := kafka.TopicID{1}
	f.Add(kbin.AppendVarlong(kbin.AppendArrayLen(kbin.AppendUuid(nil, known), 1), 9))
	f.Fuzz(func(t *testing.T, body []byte) {
		w := watermarks{known: {kafka.NoOffset, 5}}
		w.merge(envelope.Seal(kindAnswer, 0, body))
		if len(w) != 1 || len(w[known]) != 2 || w[known][0] < kafka.NoOffset || w[known][1] < 5 {
			t.Errorf("an answer added a partition or lowered a watermark: %v", w)
		}
	})
}

func imageOf(t *testing.T, node metadata.Node) *metadata.Image {
	delta, err := metadata.Empty().Apply(1, metadata.Entry{
		Records: []metadata.Record{metadata.RegisterNode{Node: node}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return delta.After
}
