package node_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

func TestLookups(t *testing.T) {
	b := start(t)
	events := b.create("events", 1)
	want := func(wants map[kafka.Timestamp]string) {
		t.Helper()
		for lookup, want := range wants {
			found := b.lookUp(events, lookup)
			testutil.Equal(t, fmt.Sprint(lookup, ": ", found.Offset, "@", found.Timestamp),
				fmt.Sprint(lookup, ": ", want))
		}
	}
	want(map[kafka.Timestamp]string{earliest: "0@-1", latest: "0@-1", newest: "-1@-1", 0: "-1@-1"})

	testutil.Equal(t, b.produce(events, 0,
		testutil.Get(batch.NewBuilder(batch.None).Add(100, nil, nil).Add(300, nil, nil).Bytes())), "ok 0")
	testutil.Equal(t, b.produce(events, 0,
		testutil.Get(batch.NewBuilder(batch.Zstd).Add(200, nil, nil).Add(500, nil, nil).Add(400, nil, nil).Bytes())),
		"ok 2")
	for range 2 {
		want(map[kafka.Timestamp]string{
			earliest: "0@-1", latest: "5@-1", newest: "3@500", -4: "0@-1", -5: "-1@-1",
			0: "0@100", 100: "0@100", 200: "1@300", 301: "3@500", 501: "-1@-1",
		})
		b.restart()
	}

	testutil.Equal(t, b.deleteBefore(events, 6), "OFFSET_OUT_OF_RANGE -1")
	testutil.Equal(t, b.deleteBefore(events, 4), "ok 4")
	want(map[kafka.Timestamp]string{earliest: "4@-1", 0: "4@400"})
	b.wantFetch(fetchRequest(events, at(0, 3)), "p0 OFFSET_OUT_OF_RANGE")

	twice := b.ask(offsetsRequest(events, earliest, latest)).(*kmsg.ListOffsetsResponse).Topics[0].Partitions
	testutil.Equal(t, fmt.Sprint(len(twice), verdict(twice[0].ErrorCode)), "1INVALID_REQUEST")
}

func TestEpochsRiseAcrossRestarts(t *testing.T) {
	b := start(t)
	events := b.create("events", 1)
	epoch := func() int32 { return b.lookUp(events, latest).LeaderEpoch }
	first := epoch()
	b.put(events, 0, "a", "b")
	b.restart()
	silent := epoch()
	b.restart()
	last := epoch()
	b.put(events, 0, "c")
	if first >= silent || silent >= last {
		t.Fatalf("the epochs were %d, %d and %d", first, silent, last)
	}
	testutil.Equal(t,
		b.ask(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Topics[0].Partitions[0].LeaderEpoch, last)
	var stamped []int32
	eachBatch(b.fetchOne(events, at(0, 0)).RecordBatches, func(h *batch.Header, _ []byte) {
		stamped = append(stamped, int32(h.Epoch))
	})
	testutil.Equal(t, fmt.Sprint(stamped), fmt.Sprint([]int32{first, first, last}))

	for asked, want := range map[int32]string{
		first: fmt.Sprint(first, 2), silent: fmt.Sprint(first, 2), last: fmt.Sprint(last, 3), last + 1: "-1 -1",
	} {
		end := b.ask(&kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: events.name,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
				{CurrentLeaderEpoch: last, LeaderEpoch: asked},
			},
		}}}).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0]
		testutil.Equal(t, fmt.Sprint(end.LeaderEpoch, end.EndOffset), want)
	}

	for current, want := range map[int32]string{
		-2: "p0 2:c", last: "p0 2:c", silent: "p0 FENCED_LEADER_EPOCH", last + 1: "p0 UNKNOWN_LEADER_EPOCH",
	} {
		position := at(0, 2)
		position.CurrentLeaderEpoch = current
		b.wantFetch(fetchRequest(events, position), want)
	}

	for _, c := range []struct {
		lastFetched int32
		offset      int64
		want        string
		end         int64
	}{
		{first, 2, "p0 2:c", -1}, {first, 3, "p0", 2}, {first, 9, "p0", 2}, {silent, 1, "p0", 2},
		{last + 1, 2, "p0 OFFSET_OUT_OF_RANGE", -1},
	} {
		position := at(0, c.offset)
		position.LastFetchedEpoch = c.lastFetched
		b.wantFetch(waiting(fetchRequest(events, position)), c.want)
		testutil.Equal(t, b.fetchOne(events, position).DivergingEpoch.EndOffset, c.end)
	}
}
