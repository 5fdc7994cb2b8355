package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	metadataVersion  = 12
	refreshPause     = 20 * time.Millisecond
	sweepRecordBytes = 100
)

// Sweep writes one record to every partition of a topic, with acks=all, as soon as a cluster lets it.
//
// It asks each of its nodes for metadata all the time, and gives every write a connection of
// its own, so that none waits behind a write that a broker has parked.
type Sweep struct {
	// Pause is between two Metadata requests to one node. It is the only backoff.
	Pause time.Duration

	topic  Topic
	addrs  map[int32]string
	record batch
	ledger ledger
}

// NewSweep learns who leads now. The sweep talks only to the nodes in addrs, by id: a
// partition that another node leads must move before it can count.
func NewSweep(ctx context.Context, addrs map[int32]string, topic Topic, partitions int) (*Sweep, error) {
	s := &Sweep{
		Pause: refreshPause, topic: topic, addrs: addrs, ledger: newLedger(partitions),
		record: newBatch(rand.NewChaCha8([32]byte{}), Shape{PerBatch: 1, RecordBytes: sweepRecordBytes}, time.Now()),
	}
	for _, addr := range addrs {
		leaders, err := s.leaders(ctx, addr)
		if err != nil {
			return nil, err
		}
		s.ledger.learn(leaders)
	}
	return s, nil
}

// event is news from a goroutine of a sweep: either leaders, or the end of a write.
type event struct {
	leaders  []kmsg.MetadataResponseTopicPartition
	sent     []attempt
	accepted []int32
	err      error // why something was not accepted, or why there are no leaders
}

// Run returns the time at which the last partition was acknowledged. Call it once.
func (s *Sweep) Run(ctx context.Context) (time.Time, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events := make(chan event)
	tell := func(e event) {
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	send := func() {
		for leader, attempts := range s.ledger.due(s.addrs) {
			running.Go(func() { tell(s.write(ctx, s.addrs[leader], attempts)) })
		}
	}
	send()
	for _, addr := range s.addrs {
		running.Go(func() { s.refresh(ctx, addr, tell) })
	}
	lastFailure := errors.New("no broker has refused anything")
	for s.ledger.missing > 0 {
		select {
		case <-ctx.Done():
			return time.Time{}, fmt.Errorf("%d partitions have taken no write: %w; %w",
				s.ledger.missing, ctx.Err(), lastFailure)
		case e := <-events:
			if e.err != nil {
				lastFailure = e.err
			}
			s.ledger.finish(e.sent, e.accepted)
			if e.leaders != nil {
				s.ledger.learn(e.leaders)
				send()
			}
		}
	}
	return time.Now(), nil
}

func (s *Sweep) refresh(ctx context.Context, addr string, tell func(event)) {
	for {
		leaders, err := s.leaders(ctx, addr)
		tell(event{leaders: leaders, err: err})
		select {
		case <-ctx.Done():
			return
		case <-time.After(s.Pause):
		}
	}
}

func (s *Sweep) leaders(ctx context.Context, addr string) ([]kmsg.MetadataResponseTopicPartition, error) {
	reply := &kmsg.MetadataResponse{Version: metadataVersion}
	err := call(ctx, addr,
		&kmsg.MetadataRequest{Version: metadataVersion, Topics: []kmsg.MetadataRequestTopic{{TopicID: s.topic.ID}}},
		reply)
	if err != nil {
		return nil, fmt.Errorf("ask %s for metadata: %w", addr, err)
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != len(s.ledger.partitions) {
		return nil, fmt.Errorf("%s does not list the topic's %d partitions", addr, len(s.ledger.partitions))
	}
	return reply.Topics[0].Partitions, nil
}

func (s *Sweep) write(ctx context.Context, addr string, attempts []attempt) event {
	topic := kmsg.ProduceRequestTopic{TopicID: s.topic.ID}
	for _, a := range attempts {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{
			Partition: a.partition, Records: s.record,
		})
	}
	req := &kmsg.ProduceRequest{
		Version: produceVersion, Acks: -1, TimeoutMillis: int32(ioTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{topic},
	}
	reply, outcome := &kmsg.ProduceResponse{Version: produceVersion}, event{sent: attempts}
	outcome.err = call(ctx, addr, req, reply)
	if outcome.err != nil {
		return outcome
	}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode == 0 {
				outcome.accepted = append(outcome.accepted, p.Partition)
			} else {
				outcome.err = kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return outcome
}

// call sends one request on a new connection.
func call(ctx context.Context, addr string, req kmsg.Request, reply kmsg.Response) error {
	c, err := At(addr).dial(ctx, 0)
	if err != nil {
		return err
	}
	defer c.close()
	defer context.AfterFunc(ctx, c.close)()
	if err := c.send(formatter.AppendRequest(nil, req, 0)); err != nil {
		return err
	}
	return c.receive(reply)
}
