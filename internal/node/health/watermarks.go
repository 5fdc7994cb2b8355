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

// A question is a run of topic ids. Its answer has the question's version, and is a run of topics:
// an id, a count of partitions, and varints for each.
const (
	kindQuestion envelope.Kind = 1
	kindAnswer   envelope.Kind = 2

	// withoutStarts has each partition's high watermark. It is only answered, for the nodes of the release before.
	withoutStarts envelope.Version = 0
	// withStarts has its log start offset and then its high watermark. A node of the release before refuses
	// the question, so the lag in the partitions that it leads is unknown until it is upgraded.
	withStarts envelope.Version = 1

	callTimeout = time.Second
)

var errMalformed = errors.New("a message about watermarks is malformed")

// logRanges are by topic and partition.
type logRanges map[kafka.TopicID][]kafka.LogRange

// askLeaders asks the leaders of some topics side by side. What a node does not answer stays unknown.
func (m *Monitor) askLeaders(topics map[kafka.TopicID]bool) logRanges {
	image := m.Quorum.Image()
	all := logRanges{}
	questions := map[kafka.NodeID][]byte{}
	for id := range topics {
		topic := image.TopicByID(id)
		if topic == nil {
			continue
		}
		all[id] = m.Replicas.LogRanges(id)
		asked := []kafka.NodeID{m.NodeID, kafka.NoNode}
		for i := range topic.Partitions {
			if leader := topic.Partitions[i].Leader; !slices.Contains(asked, leader) && m.Peers != nil {
				asked = append(asked, leader)
				questions[leader] = kbin.AppendUuid(questions[leader], id)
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
			answer, err := m.Peers.Call(ctx, node, peer.Watermarks, envelope.Seal(kindQuestion, withStarts, question))
			if err == nil {
				merging.Lock()
				defer merging.Unlock()
				all.merge(answer)
			}
		})
	}
	asking.Wait()
	return all
}

// merge takes what it can read of an answer. While a leadership moves two nodes may answer for one
// partition. Both ends of a range only rise, so the higher are the newer.
func (r logRanges) merge(answer []byte) {
	body, _ := envelope.OpenAs(kindAnswer, withStarts, answer) // then there is nothing to read
	for in := (kbin.Reader{Src: body}); len(in.Src) > 0; {
		logs := r[in.Uuid()]
		for i := range int(in.ArrayLen()) {
			told := kafka.LogRange{Start: kafka.Offset(in.Varlong()), HighWatermark: kafka.Offset(in.Varlong())}
			if in.Ok() && told.Known() && i < len(logs) {
				logs[i].Start = max(logs[i].Start, told.Start)
				logs[i].HighWatermark = max(logs[i].HighWatermark, told.HighWatermark)
			}
		}
	}
}

func (m *Monitor) serveWatermarks(_ context.Context, _ kafka.NodeID, question []byte) ([]byte, error) {
	return answerWatermarks(question, m.Replicas.LogRanges)
}

func answerWatermarks(question []byte, rangesOf func(kafka.TopicID) []kafka.LogRange) ([]byte, error) {
	kind, version, body, err := envelope.Open(question)
	if err != nil {
		return nil, err
	}
	if kind != kindQuestion || version > withStarts {
		return nil, envelope.Unknown(kind, version)
	}
	var answer []byte
	answered := map[kafka.TopicID]bool{}
	for in := (kbin.Reader{Src: body}); len(in.Src) > 0; {
		id := kafka.TopicID(in.Uuid())
		if !in.Ok() || answered[id] {
			return nil, errMalformed
		}
		answered[id] = true
		logs := rangesOf(id)
		answer = kbin.AppendArrayLen(kbin.AppendUuid(answer, id), len(logs))
		for _, log := range logs {
			if version != withoutStarts {
				answer = kbin.AppendVarlong(answer, int64(log.Start))
			}
			answer = kbin.AppendVarlong(answer, int64(log.HighWatermark))
		}
	}
	return envelope.Seal(kindAnswer, version, answer), nil
}
