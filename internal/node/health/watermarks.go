package health

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// A question is a run of topic ids. Its answer is a run of topics: an id, a count, and that many varints.
const (
	kindQuestion envelope.Kind = 1
	kindAnswer   envelope.Kind = 2

	callTimeout = time.Second
)

var errMalformed = errors.New("a message about watermarks is malformed")

// watermarks are by topic and partition, with kafka.NoOffset where one is not known.
type watermarks map[kafka.TopicID][]kafka.Offset

// watermarks asks the leaders of some topics side by side. What a node does not answer stays unknown.
func (m *Monitor) watermarks(topics map[kafka.TopicID]bool) watermarks {
	image := m.Quorum.Image()
	all := watermarks{}
	questions := map[kafka.NodeID][]byte{}
	for id := range topics {
		topic := image.TopicByID(id)
		if topic == nil {
			continue
		}
		all[id] = m.Replicas.Watermarks(id)
		asked := []kafka.NodeID{m.NodeID, kafka.NoNode}
		for i := range topic.Partitions {
			if leader := topic.Partitions[i].Leader; !slices.Contains(asked, leader) && m.Peers != nil {
				asked, questions[leader] = append(asked, leader), kbin.AppendUuid(questions[leader], id)
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	var (
		asking  sync.WaitGroup
		merging sync.Mutex
	)
	for node, question := range questions {
		asking.Go(func() {
			if answer, err := m.Peers.Call(ctx, node, peer.Watermarks, envelope.Seal(kindQuestion, 0, question)); err ==
				nil {
				merging.Lock()
				defer merging.Unlock()
				all.merge(answer)
			}
		})
	}
	asking.Wait()
	return all
}

// merge takes what it can read of an answer.
func (w watermarks) merge(answer []byte) {
	body, _ := envelope.OpenAs(kindAnswer, 0, answer) // then there is nothing to read
	for in := (kbin.Reader{Src: body}); len(in.Src) > 0; {
		marks := w[in.Uuid()]
		for i := range int(in.ArrayLen()) {
			if mark := kafka.Offset(in.Varlong()); in.Ok() && i < len(marks) {
				marks[i] = max(marks[i], mark)
			}
		}
	}
}

func (m *Monitor) serveWatermarks(_ context.Context, _ kafka.NodeID, question []byte) ([]byte, error) {
	body, err := envelope.OpenAs(kindQuestion, 0, question)
	if err != nil {
		return nil, err
	}
	var answer []byte
	answered := map[kafka.TopicID]bool{}
	for in := (kbin.Reader{Src: body}); len(in.Src) > 0; {
		id := kafka.TopicID(in.Uuid())
		if !in.Ok() || answered[id] {
			return nil, errMalformed
		}
		answered[id] = true
		marks := m.Replicas.Watermarks(id)
		answer = kbin.AppendArrayLen(kbin.AppendUuid(answer, id), len(marks))
		for _, mark := range marks {
			answer = kbin.AppendVarlong(answer, int64(mark))
		}
	}
	return envelope.Seal(kindAnswer, 0, answer), nil
}
