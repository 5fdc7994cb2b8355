package barrier

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/resize"
)

// The messages between keepers are JSON in an envelope. A reader ignores the fields that it does not know.
const (
	kindQuestion envelope.Kind    = 1
	kindAnswer   envelope.Kind    = 2
	firstVersion envelope.Version = 0

	callTimeout = 3 * time.Second
)

// question is answered once the node has applied Index. Each further field asks for the answer's of that name.
type question struct {
	Index  metadata.Index
	Topic  kafka.TopicID
	GaveUp bool
	Report bool
	Starts []kafka.Partition
}

type answer struct {
	GaveUp bool
	Report resize.Report
	Starts []logStart
}

type reply struct {
	answer
	node kafka.NodeID
	err  error
}

func (k *Manager) answer(ctx context.Context, q question) (a answer, err error) {
	if err := k.Controller.AwaitIndex(ctx, q.Index); err != nil {
		return a, err
	}
	a.GaveUp = q.GaveUp && k.groups.GaveUp(ctx, q.Topic, q.Index)
	if t := k.find(q.Topic); q.Report && t != nil {
		a.Report = t.report()
	}
	for _, partition := range q.Starts {
		a.Starts = append(a.Starts, k.logStart(q.Topic, partition))
	}
	return a, nil
}

func (k *Manager) serve(ctx context.Context, _ kafka.NodeID, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	q, err := decode[question](kindQuestion, request)
	if err != nil {
		return nil, err
	}
	a, err := k.answer(ctx, q)
	return encode(kindAnswer, a), err
}

func (k *Manager) ask(ctx context.Context, node kafka.NodeID, q question) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if node == k.NodeID {
		return k.answer(ctx, q)
	}
	if k.Peers == nil {
		return answer{}, errors.New("this node has no cluster port")
	}
	sealed, err := k.Peers.Call(ctx, node, peer.Growth, encode(kindQuestion, q))
	if err != nil {
		return answer{}, err
	}
	return decode[answer](kindAnswer, sealed)
}

// askEach puts a question to some nodes side by side, and returns their replies in the same order.
func (k *Manager) askEach(ctx context.Context, nodes []kafka.NodeID, questionFor func(kafka.NodeID) question) []reply {
	replies := make([]reply, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			a, err := k.ask(ctx, node, questionFor(node))
			replies[i] = reply{a, node, err}
		})
	}
	asking.Wait()
	return replies
}

func (k *Manager) askAll(ctx context.Context, q question) []reply {
	return k.askEach(ctx, k.liveNodes(), func(kafka.NodeID) question { return q })
}

// liveNodes returns those that may lead a partition or coordinate a group, by id.
func (k *Manager) liveNodes() (nodes []kafka.NodeID) {
	for _, node := range k.image.Load().Nodes() {
		if !node.Fenced {
			nodes = append(nodes, node.ID)
		}
	}
	return nodes
}

func encode[T question | answer](kind envelope.Kind, message T) []byte {
	body, _ := json.Marshal(message) // every field has an encoding
	return envelope.Seal(kind, firstVersion, body)
}

func decode[T question | answer](kind envelope.Kind, sealed []byte) (message T, err error) {
	body, err := envelope.OpenAs(kind, firstVersion, sealed)
	if err == nil {
		err = json.Unmarshal(body, &message)
	}
	return message, err
}
