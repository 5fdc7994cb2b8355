package admin

import (
	"fmt"
	"strings"
	"testing"
)

func TestNoBrokerIsAskedForTooManyOffsetsAtOnce(t *testing.T) {
	topics := []*Topic{{Name: "a"}, {Name: "b"}}
	for number := range int32(2*maxListed - 2) {
		topics[0].Partitions = append(topics[0].Partitions, &Partition{Number: number, Leader: number % 2})
	}
	for number, leader := range []int32{0, 0, 1, -1, 0} {
		topics[1].Partitions = append(topics[1].Partitions, &Partition{Number: int32(number), Leader: leader})
	}
	var got strings.Builder
	for _, request := range listRequests(topics, func(p *Partition) (int64, bool) { return latest, p.Leader >= 0 }) {
		for _, topic := range request.Topics {
			fmt.Fprintf(&got, "%s: %d from %d, ", topic.Topic, len(topic.Partitions),
				topic.Partitions[0].Partition)
		}
		got.WriteString("| ")
	}
	if want := fmt.Sprintf("a: %d from 0, b: 2 from 0, | b: 2 from 1, | ", 2*maxListed-2); got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}
