package copying

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/partitatest"
)

// prepared runs a job up to its first round, and holds its lock for as long as use takes.
func (r *rig) prepared(j *Job, use func(*reader)) {
	r.Helper()
	ctx, records := r.Context(), r.client()
	a := &attempt{
		Job: j, interrupt: ctx, result: &Result{}, total: &tally{}, history: testutil.Get(r.conn.History(ctx)),
		source: &topic{conn: r.conn, client: records, name: "old"},
		target: &topic{conn: r.conn, client: records, name: "new"},
	}
	defer a.history.Close()
	a.ledger = &ledger{lock: newLock(r.conn, "new", func(error) {}), source: a.source, target: a.target}
	chosen := testutil.Get(a.inspect(ctx))
	testutil.Must(r, a.ledger.acquire(ctx, "new", j.Out))
	defer a.ledger.release(ctx)
	holding, stop := context.WithCancel(ctx)
	defer stop()
	go a.ledger.keep(holding)
	use(testutil.Get(a.prepare(ctx, chosen)))
}

// halfWrite runs a job until it has written some of its first round, and leaves that as a kill would.
// The function that it returns sends the rest, as a process would that had only been frozen.
func (r *rig) halfWrite(j *Job) (wake func() error) {
	r.Helper()
	r.prepared(j, func(source *reader) {
		ctx, a := r.Context(), source.attempt
		next, _, err := source.nextRound(ctx)
		testutil.Must(r, err)
		testutil.Must(r, newPacker(a.state, 500, a.state.next.Target).pack(next))
		a.state.advance(next.to, a.keptMarks())
		rest := slices.Clone(next.batches)
		for partition, batches := range rest {
			written := len(batches) * partition / (len(rest) - 1) // from none to all
			next.batches[partition], rest[partition] = batches[:written], batches[written:]
		}
		testutil.Must(r, a.writeRound(ctx, next))
		wake = func() error { return a.produce(ctx, rest) }
	})
	return wake
}

func TestARoundThatWasCutShortIsFinished(t *testing.T) {
	r := newRig(t, partitatest.Topic("old", 3))
	r.write(r.records(2000, murmur2, 3))
	r.halfWrite(r.job(4))
	r.write(r.records(2000, murmur2, 3))
	wake := r.halfWrite(r.job(4))
	before := len(r.read("new"))
	if before <= 2000 || before >= 4000 {
		t.Fatalf("%d records were written", before)
	}
	result := r.copy(r.job(4))
	testutil.Equal(t, result.Resumed, true)
	testutil.Equal(t, result.Copied, int64(4000-before))
	if err := wake(); err == nil {
		t.Error("an earlier run could still write")
	}
	r.wantWhole(murmur2, 4)
}

func TestARoundIsFinishedAfterTheSourceHasLostSomeOfIt(t *testing.T) {
	r := newRig(t, partitatest.Topic("old", 3))
	r.write(r.records(2000, murmur2, 3))
	r.halfWrite(r.job(4))
	var below kadm.Offsets
	below.AddOffset("old", 1, 200, -1)
	testutil.Get(r.conn.Admin.DeleteRecords(t.Context(), below))
	deleted := r.copy(r.job(4)).Deleted
	copied := r.read("new")
	testutil.Equal(t, deleted, int64(2000-len(copied)))
	times := map[int]int{}
	for _, record := range copied {
		times[serialOf(record)]++
	}
	for _, record := range r.read("old") {
		testutil.Equal(t, times[serialOf(record)], 1)
	}
	testutil.Equal(t, len(times), len(copied))
	testutil.Equal(t, outOfOrder(copied), 0)
}

func TestOtherRecordsInTheTargetAreRefused(t *testing.T) {
	r := newRig(t, partitatest.Topic("old", 3), partitatest.Topic("used", 4))
	r.write(r.records(2000, murmur2, 3))
	used := r.job(4)
	used.Target = "used"
	r.write([]*kgo.Record{{Topic: "used", Partition: 2}})
	r.wantRefusal(used, "did not write, in partition 2")
	used.Partitions = 5
	r.wantRefusal(used, "already exists, with 4 partitions")

	// It lies where a record of the copy's could, so that only its content gives it away.
	r.halfWrite(r.job(4))
	r.write([]*kgo.Record{{Topic: "new", Partition: 1}})
	r.wantRefusal(r.job(4), "did not write, in partition 1")

	testutil.Get(r.conn.Admin.DeleteTopic(t.Context(), "new"))
	r.copy(r.job(4))
	r.wantWhole(murmur2, 4)
	r.write([]*kgo.Record{{Topic: "new", Partition: 3}})
	r.wantRefusal(r.job(4), "did not write, in partition 3")
}

func TestOneCopyRunsAtATime(t *testing.T) {
	r := newRig(t, partitatest.Topic("old", 3))
	r.write(r.records(500, murmur2, 3))
	interrupt := r.follow(r.job(4))
	second := r.job(4)
	impatient := client.Settings{Brokers: r.cluster.Addrs(), Timeout: 3 * time.Second}
	second.Conn = testutil.Get(client.Connect(t.Context(), impatient))
	defer second.Conn.Close()
	r.wantRefusal(second, "another copy to topic \"new\" is running")

	// One that loses its place takes it again.
	group := ProgressGroup("new")
	member := testutil.Get(r.conn.Admin.DescribeGroups(t.Context(), group))[group].Members[0].MemberID
	eviction := kmsg.LeaveGroupRequest{Group: group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: member}}}
	testutil.Get(eviction.RequestWith(t.Context(), r.conn))
	r.write(r.records(500, murmur2, 3))
	r.await(func() bool { return r.notes.has("caught up after 1,000") })
	testutil.Equal(t, interrupt().Copied, 1000)
	r.wantWhole(murmur2, 4)
}

func TestSubtract(t *testing.T) {
	parse := func(text string) (records []*record) {
		for word := range strings.FieldsSeq(text) {
			key := []byte(word[:1])
			if word[0] == '-' {
				key = nil
			}
			data := testutil.Get(batch.NewBuilder(batch.None).Add(1, key, []byte(word)).Bytes())
			header := testutil.Get(batch.ParseHeader(data))
			testutil.Must(t, batch.Each(&header, data, func(r *batch.Record) bool {
				records = append(records, &record{payload: r.Payload()})
				return true
			}))
		}
		return records
	}
	for name, c := range map[string]struct {
		round, written, missing string
		unknown                 int
	}{
		"a prefix":                 {"a1 b1 a2", "a1 b1", "a2", 0},
		"records that are alike":   {"a1 a2 a1 -1 -1", "a1 -1", "a2 a1 -1", 0},
		"the target was compacted": {"a1 b1 a2 a3", "b1 a2", "a3", 0},
		"the source was compacted": {"b1 a3", "a1 b1 a2", "a3", 2},
	} {
		t.Run(name, func(t *testing.T) {
			written := map[fingerprint]int{}
			for _, r := range parse(c.written) {
				written[fingerprintOf(r.at, r.payload)]++
			}
			missing, unknown := subtract(parse(c.round), written)
			testutil.DeepEqual(t, missing, parse(c.missing))
			testutil.Equal(t, unknown, c.unknown)
		})
	}
}

func TestACheckpointThatWasStoredInPartEndsTheRoundBefore(t *testing.T) {
	origin := mark{Source: offsets{0, 0}, Target: offsets{0, 0}}
	first, second := mark{offsets{5, 6}, offsets{7, 4}}, mark{offsets{8, 9}, offsets{9, 8}}
	c := &checkpoint{charter: charter{Format: checkpointFormat}, done: origin, next: origin, kept: []mark{origin}}
	slots := []slot{{false, 1}, {false, 0}, {true, 1}, {true, 0}}
	entries := map[slot]entry{}
	store := func(slots ...slot) *checkpoint {
		for _, s := range slots {
			entries[s], _ = parseEntry(c.entry(s).String())
		}
		return assemble(testutil.Get(parseCharter(entries[slot{target: true}].charter)), entries)
	}
	c.advance(first, c.kept)
	testutil.DeepEqual(t, store(slots...), c)
	c.advance(second, []mark{origin, first})
	for _, s := range slots[:3] {
		found := store(s)
		testutil.DeepEqual(t, []mark{found.done, found.next}, []mark{first, first})
		testutil.DeepEqual(t, found.kept, []mark{origin})
	}
	testutil.DeepEqual(t, store(slots[3]), c)
}
