package load

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestLedgerFollowsLeadersAndAvoidsTheVictim(t *testing.T) {
	l, survivors := newLedger(2), map[int32]string{1: "one", 2: "two"}
	learn := func(partition, leader, epoch int32) {
		l.learn([]kmsg.MetadataResponseTopicPartition{{Partition: partition, Leader: leader, LeaderEpoch: epoch}})
	}
	expect := func(when, due string, missing int) {
		t.Helper()
		if got := fmt.Sprint(l.due(survivors)); got != due || l.missing != missing {
			t.Fatalf("%s: %s is due and %d missing, want %s and %d", when, got, l.missing, due, missing)
		}
	}
	learn(0, 1, 0)
	learn(1, 3, 0)
	expect("while the victim leads one", "map[1:[{0 0}]]", 2)
	expect("with a write in flight", "map[]", 2)

	learn(1, 2, 1)
	learn(1, 3, 0)
	expect("after a move and a stale reply", "map[2:[{1 1}]]", 2)
	l.finish([]attempt{{1, 1}}, nil)
	expect("after a refusal", "map[2:[{1 1}]]", 2)

	learn(0, 2, 1)
	expect("after a move with a write in flight", "map[2:[{0 1}]]", 2)
	l.finish([]attempt{{0, 0}}, nil)
	expect("after the old leader's refusal", "map[]", 2)

	l.finish([]attempt{{0, 1}}, []int32{0})
	l.finish([]attempt{{0, 1}}, []int32{0})
	learn(0, 1, 2)
	expect("after one partition took two writes", "map[]", 1)
	l.finish([]attempt{{1, 1}}, []int32{1})
	expect("at the end", "map[]", 0)
}
