package differential

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/raw"
)

// Lag monitors and Kafka's formatters parse the coordinators' topics, so their records are compared like replies.
var storedScenarios = []scenario{
	{name: "stored commits", apis: about(kmsg.OffsetCommit), run: storedCommits},
	{name: "stored classic groups", run: storedClassicGroups},
	{name: "stored consumer groups", run: storedConsumerGroups},
	{name: "stored regular expressions", run: storedRegexes},
	{name: "stored transactions of the first generation", run: func(s *session) { storedTransactions(s, false) }},
	{name: "stored transactions of the second generation", run: func(s *session) { storedTransactions(s, true) }},
}

// stateTopic follows the records that one session causes in an internal topic.
type stateTopic struct {
	s       *session
	topic   topic
	schemas schemas
	next    map[int32]int64  // the offset to read next, by partition
	latest  map[string]*node // by key
}

func (s *session) followOffsets() *stateTopic {
	return s.follow(offsetsTopic, "kafka-group-coordinator")
}

func (s *session) follow(name, jar string) *stateTopic {
	found := s.quietly(metadata(name)).(*kmsg.MetadataResponse).Topics[0]
	testutil.Must(s.t, kerr.ErrorForCode(found.ErrorCode))
	st := &stateTopic{s, topic{name, found.TopicID}, loadSchemas(s.t, jar), map[int32]int64{}, map[string]*node{}}
	for _, p := range found.Partitions {
		st.next[p.Partition] = 0
	}
	return st
}

// compare adds the latest record of each key to the transcript, which is what compaction would leave.
func (st *stateTopic) compare(label string) {
	for partition := range st.next {
		for st.readOn(partition) {
		}
	}
	records := branch()
	for _, key := range slices.Sorted(maps.Keys(st.latest)) {
		records.add(key, st.latest[key])
	}
	api := apiVersion{kmsg.Fetch, st.s.versions[kmsg.Fetch]}
	st.s.transcript = append(st.s.transcript, exchange{api, "stored " + label, records})
}

// readOn reports whether there is more to read.
func (st *stateTopic) readOn(partition int32) bool {
	s := st.s
	req := fetch(from(st.topic, partition, st.next[partition]))
	fetched := s.observer.quietly(req).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	testutil.Must(s.t, kerr.ErrorForCode(fetched.ErrorCode))
	batches, err := raw.Batches(fetched.RecordBatches)
	testutil.Must(s.t, err)
	for _, batch := range batches {
		st.next[partition] = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
		for rest := batch.Records; len(rest) > 0; {
			length, prefix := binary.Varint(rest)
			var record kmsg.Record
			testutil.Must(s.t, record.ReadFrom(rest[:prefix+int(length)]))
			rest = rest[prefix+int(length):]
			if bytes.Contains(record.Key, []byte(s.name(""))) {
				st.note(record, batch.Attributes)
			}
		}
	}
	return st.next[partition] < fetched.HighWatermark
}

func (st *stateTopic) note(record kmsg.Record, attributes int16) {
	key, value := kbin.Reader{Src: record.Key}, kbin.Reader{Src: record.Value}
	kind := key.Int16()
	keys := decoder{st.s.normaliser, st.schemas.keys[kind], 0}
	name := strings.TrimSuffix(keys.schema.Name, "Key") + keys.record(key.Src).String()

	tree := branch()
	tree.add(".attributes", leaf(fmt.Sprintf("%#x", attributes)))
	if record.Value == nil {
		tree.add(".value", leaf("tombstone"))
	} else {
		version := value.Int16()
		tree.add(".version", leaf(fmt.Sprint(version)))
		tree.add(".value", decoder{st.s.normaliser, st.schemas.values[kind], version}.record(value.Src))
	}
	for _, header := range record.Headers {
		tree.add(".header "+header.Key, leaf("set"))
	}
	st.latest[name] = tree
}

func storedCommits(s *session) {
	t, stored := s.topic("t", 2), s.followOffsets()
	m := s.member(s.name("memberless"), "a")
	s.do("plain", m.commitRequest(t, 0, 5))
	full := m.commitRequest(t, 1, 6)
	full.RetentionTimeMillis = longTimeoutMillis
	full.Topics[0].Partitions[0].LeaderEpoch, full.Topics[0].Partitions[0].Metadata = 0, new("note")
	s.do("with all that the version has", full)
	stored.compare("commits")
	s.do("the group", &kmsg.DeleteGroupsRequest{Groups: []string{m.group}})
	stored.compare("after the deletion")
}

func storedClassicGroups(s *session) {
	t, stored := s.topic("t", 1), s.followOffsets()
	a, b := s.member(s.name("classic"), "a").found(), s.member(s.name("classic"), "b")
	stored.compare("one member")
	b.instance = new("static")
	a.admit(b)
	s.do("by a member", a.commitRequest(t, 0, 5))
	stored.compare("a static member and a commit")
	a.leave("both", b)
	s.awaitGroup(a.group, "Empty", 0)
	// Kafka may answer the leave before it has stored the empty group. The reply to a commit comes after that.
	s.do("in the empty group", s.member(a.group, "c").commitRequest(t, 0, 6))
	stored.compare("an empty group")
	s.do("the group", &kmsg.DeleteGroupsRequest{Groups: []string{a.group}})
	stored.compare("after the deletion")
}

func storedConsumerGroups(s *session) {
	t, stored := s.topic("t", 2), s.followOffsets()
	a, b := s.consumer(s.name("modern"), "a", t), s.consumer(s.name("modern"), "b", t)
	b.instance = new("static")
	a.beat("a joins", a.joining, withAssignor("range"))
	a.beat("a has both", a.owning)
	s.do("by a member", a.classic().commitRequest(t, 0, 5))
	stored.compare("one member")

	b.beat("b joins", b.joining, func(req *beatRequest) { req.RackID = new("north") })
	a.beat("a is told to give one up")
	stored.compare("a revocation")
	a.beat("a has given it up", a.owning)
	b.beat("b gets it", b.owning)
	stored.compare("two members")

	b.beat("b pauses", withEpoch(-2))
	stored.compare("a paused member")
	s.do("b", &kmsg.LeaveGroupRequest{
		Group: b.group, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: b.instance}},
	})
	a.beat("a leaves", withEpoch(-1))
	stored.compare("an empty group")
	s.do("the group", &kmsg.DeleteGroupsRequest{Groups: []string{a.group}})
	stored.compare("after the deletion")
}

func storedRegexes(s *session) {
	s.topic("t", 1)
	stored, a := s.followOffsets(), s.consumer(s.name("regex"), "a")
	a.hear(s.quietly(a.request(a.joining, withRegex(s.name("[t]")))))
	a.awaitTopics(1)
	stored.compare("a regular expression")
}

func storedTransactions(s *session, enrols bool) {
	if !enrols {
		s.versions[kmsg.Produce], s.versions[kmsg.TxnOffsetCommit] = 11, 4
	}
	t, w := s.topic("t", 2), s.writer("w", enrols)
	stored, offsets := s.follow("__transaction_state", "kafka-transaction-coordinator"), s.followOffsets()
	stored.compare("a new producer")

	m := s.member(s.name("memberless"), "a")
	w.add(t, 0, 1)
	w.write("both", t, 0, 1)
	w.addOffsets(m.group)
	s.do("an offset", w.commitRequest(m, t, 0, 5))
	stored.compare("an open transaction")
	offsets.compare("an open transaction")
	for _, outcome := range []bool{committing, aborting} {
		w.end(outcome)
		w.awaitStored(stored, outcome)
		stored.compare(fmt.Sprint("after an end with commit ", outcome))
		if outcome == committing {
			w.add(t, 0)
			w.write("again", t, 0)
		}
	}
	s.do("the same producer", w.initRequest(longTimeoutMillis))
	stored.compare("a producer that asked for a new epoch")
	w.start()
	stored.compare("a successor")
}

// awaitStored waits for the record that completes a transaction, for which no reply waits.
func (w *writer) awaitStored(stored *stateTopic, commit bool) {
	want := kmsg.TransactionStateCompleteAbort
	if commit {
		want = kmsg.TransactionStateCompleteCommit
	}
	testutil.Eventually(w.s.t, func() error {
		stored.readOn(0)
		if got := fmt.Sprint(stored.latest); !strings.Contains(got, fmt.Sprintf("TransactionStatus=%d ", want)) {
			return fmt.Errorf("%s has stored %s", w.s.side.addr, got)
		}
		return nil
	})
}
