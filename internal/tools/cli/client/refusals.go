package client

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/admin"
)

// refusals remembers the partitions whose last batch a broker refused for a reason that may pass.
// The client library retries those in silence, and in the end reports only that its time ran out.
type refusals struct {
	mu       sync.Mutex
	standing map[destination]refusal
}

// destination has a topic's name or its id, depending on the version of Produce.
type destination struct {
	topic     string
	topicID   [16]byte
	partition int32
}

type refusal struct {
	partition int32
	broker    string // its address
	code      *kerr.Error
	err       error // the code, with its message
}

// produceCauses stand in for a broker's message where the general description of a code would say too little.
var produceCauses = map[*kerr.Error]string{
	kerr.KafkaStorageError: "the broker cannot write to its disk, which is full or has failed; see its log",
	kerr.RequestTimedOut:   "its replicas did not all confirm the write in time; see `partita cluster status`",
	kerr.NotEnoughReplicasAfterAppend: "fewer replicas are in sync than min.insync.replicas; " +
		"bring a broker back, and see `partita topic describe`",
	kerr.NotLeaderForPartition: "the broker that is named as its leader does not lead it; see `partita cluster status`",
}

func (r *refusals) note(broker string, reply *kmsg.ProduceResponse) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.standing == nil {
		r.standing = map[destination]refusal{}
	}
	for _, topic := range reply.Topics {
		for _, result := range topic.Partitions {
			to := destination{topic.Topic, topic.TopicID, result.Partition}
			code := kerr.TypedErrorForCode(result.ErrorCode)
			switch {
			case code == nil:
				delete(r.standing, to)
			case code.Retriable: // the library reports the others, and some of them only echo an earlier refusal
				message := cmp.Or(*cmp.Or(result.ErrorMessage, new("")), produceCauses[code])
				r.standing[to] = refusal{result.Partition, broker, code, admin.Refusal(code, message)}
			}
		}
	}
}

// first returns the refusal of the lowest partition, leaving out those that a broker's failure has since outdated.
func (r *refusals) first(failedBrokers []string) (refusal, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	current := slices.DeleteFunc(slices.Collect(maps.Values(r.standing)), func(f refusal) bool {
		sentElsewhere := f.code == kerr.NotLeaderForPartition && len(failedBrokers) > 0
		return sentElsewhere || slices.Contains(failedBrokers, f.broker)
	})
	if len(current) == 0 {
		return refusal{}, false
	}
	return slices.MinFunc(current, func(a, b refusal) int { return cmp.Compare(a.partition, b.partition) }), true
}
