package health

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/base/testutil"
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
	kept := []machine.TopicLag{{Group: "0", Held: 1}, {Group: "99", Lag: kafka.Lag{AtLeast: 99}}}
	for limit, want := range map[int][]machine.TopicLag{0: {}, 2: kept} {
		var s Survey
		for i := range 100 {
			s.add(machine.TopicLag{Group: fmt.Sprint(i), Lag: kafka.Lag{AtLeast: int64(i)}, Held: max(1-i, 0)}, limit)
			if len(s.Lags) > 2*limit {
				t.Fatalf("it holds %d pairs under a limit of %d", len(s.Lags), limit)
			}
		}
		s.trim(limit)
		if !slices.Equal(s.Lags, want) || s.Omitted != 100-limit || s.MaxLag != 99 || s.Held != 1 {
			t.Errorf("with a limit of %d: %+v", limit, s)
		}
	}
}

func topicAnswer(body []byte, id kafka.TopicID, partitions int, offsets ...int64) []byte {
	body = kbin.AppendArrayLen(kbin.AppendUuid(body, id), partitions)
	for _, offset := range offsets {
		body = kbin.AppendVarlong(body, offset)
	}
	return body
}

func receive(r logRanges, message []byte) {
	if a, err := decodeAnswer(message); err == nil {
		r.merge(a)
	}
}

// The other node may know of more topics and partitions, and its answer may end anywhere.
func TestMergeTakesWhatItCanRead(t *testing.T) {
	known, other := kafka.TopicID{1}, kafka.TopicID{2}
	body := topicAnswer(topicAnswer(nil, other, 1, 0, 9), known, 3, 2, 7, -1, -1, 0, 8)
	firstRead := len(body) - 3 // a count above the bytes that follow it is refused, so this takes three of them
	for size := range len(body) + 1 {
		want := []kafka.LogRange{kafka.UnknownRange, {Start: 1, HighWatermark: 5}}
		r := logRanges{known: slices.Clone(want)}
		if size >= firstRead {
			want[0] = kafka.LogRange{Start: 2, HighWatermark: 7}
		}
		receive(r, envelope.Seal(kindAnswer, withStarts, body[:size]))
		if !slices.Equal(r[known], want) || len(r) != 1 {
			t.Errorf("after %d bytes: got %v, want %v", size, r, want)
		}
	}
}

func TestWatermarksBetweenReleases(t *testing.T) {
	id := kafka.TopicID{1}
	led := []kafka.LogRange{{Start: 60, HighWatermark: 100}, kafka.UnknownRange}
	ask := func(version envelope.Version) []byte {
		q := testutil.Get(decodeQuestion(envelope.Seal(kindQuestion, version, id[:])))
		return answerWatermarks(q, func(kafka.TopicID) []kafka.LogRange { return led }).encode()
	}
	older := envelope.Seal(kindAnswer, 0, topicAnswer(nil, id, 2, 100, -1))
	if got := ask(0); !slices.Equal(got, older) {
		t.Errorf("an older node is answered with %x, want %x", got, older)
	}
	r := logRanges{id: {kafka.UnknownRange, kafka.UnknownRange}}
	receive(r, older)
	if slices.ContainsFunc(r[id], kafka.LogRange.Known) {
		t.Errorf("an answer without starts gave %v", r[id])
	}
	receive(r, ask(withStarts))
	if !slices.Equal(r[id], led) {
		t.Errorf("got %v, want %v", r[id], led)
	}
}

func FuzzMerge(f *testing.F) {
	known := kafka.TopicID{1}
	f.Add(topicAnswer(nil, known, 1, 0, 9))
	f.Fuzz(func(t *testing.T, body []byte) {
		r := logRanges{known: {kafka.UnknownRange, {HighWatermark: 5}}}
		receive(r, envelope.Seal(kindAnswer, withStarts, body))
		if len(r) != 1 || len(r[known]) != 2 || r[known][0].HighWatermark < kafka.NoOffset ||
			r[known][1].HighWatermark < 5 {
			t.Errorf("an answer added a partition or lowered a watermark: %v", r)
		}
	})
}

func imageOf(t *testing.T, node metadata.Node) *metadata.Image {
	delta, err := metadata.Empty().Apply(1, metadata.Entry{
		Records: []metadata.Record{metadata.RegisterBroker{Node: node}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return delta.After
}
