package differential

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
)

var transactionScenarios = []scenario{
	{name: "start transactional producers", apis: about(kmsg.InitProducerID), run: startTransactionalProducers},
	{name: "add to transactions", apis: about(kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn), run: addToTransactions},
	{name: "end transactions", apis: about(kmsg.EndTxn), run: endTransactions},
	{name: "transactions time out", run: transactionsTimeOut},
	{name: "list transactions", apis: about(kmsg.ListTransactions), run: listTransactions},
	{name: "abort by hand", apis: about(kmsg.WriteTxnMarkers), run: abortByHand},
}

func (w writer) but(change func(*writer)) *writer {
	change(&w)
	return &w
}

func earlierEpoch(w *writer)  { w.epoch-- }
func laterEpoch(w *writer)    { w.epoch++ }
func otherProducer(w *writer) { w.producer += 1_000_000 }
func unknownID(w *writer)     { w.id += "-unknown" }
func emptyID(w *writer)       { w.id = "" }
func anonymous(w *writer)     { w.producer, w.epoch = -1, -1 }

// eachImpostor repeats a request as producers that are not w.
func (w *writer) eachImpostor(label string, request func(*writer) kmsg.Request) {
	w.s.do(label+" in a later epoch", request(w.but(laterEpoch)))
	w.s.do(label+" by another producer", request(w.but(otherProducer)))
	w.s.do(label+" with an unknown id", request(w.but(unknownID)))
	w.s.do(label+" with an empty id", request(w.but(emptyID)))
}

func (w *writer) initRequest(timeoutMillis int32) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{
		TransactionalID: &w.id, TransactionTimeoutMillis: timeoutMillis, ProducerID: w.producer, ProducerEpoch: w.epoch,
	}
}

func (w *writer) addRequest(t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: w.id, ProducerID: w.producer, ProducerEpoch: w.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
	}
}

func (w *writer) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: w.id, ProducerID: w.producer, ProducerEpoch: w.epoch, Commit: commit}
}

func describeTransactions(ids ...string) *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: ids}
}

func (w *writer) awaitState(label, want string) {
	testutil.Eventually(w.s.t, func() error {
		described := w.s.quietly(describeTransactions(w.id)).(*kmsg.DescribeTransactionsResponse)
		if got := described.TransactionStates[0].State; got != want {
			return fmt.Errorf("the transaction is in the state %q, want %s", got, want)
		}
		return nil
	})
	w.s.do(label, describeTransactions(w.id))
}

func startTransactionalProducers(s *session) {
	t, w := s.topic("t", 1), s.writer("w", false)
	s.do("transaction coordinator", findCoordinator(transactionKey, w.id))
	s.do("started", describeTransactions(w.id))
	s.do("unknown id", describeTransactions(s.name("unknown")))
	s.do("empty id", describeTransactions(""))
	for _, timeout := range []int32{-1, 0, 900_001, math.MaxInt32} {
		s.do(fmt.Sprint("timeout ", timeout), w.but(anonymous).initRequest(timeout))
	}
	s.do("the longest timeout", w.but(anonymous).initRequest(900_000))
	s.do("restarted", describeTransactions(w.id))
	w.epoch++
	if s.since(kmsg.InitProducerID, 3) {
		s.do("a fenced producer asks for an epoch", w.but(earlierEpoch).initRequest(60_000))
		s.do("the producer asks for an epoch", w.initRequest(60_000))
		s.do("it asks again", w.initRequest(60_000))
		w.epoch++
		s.do("in a later epoch", w.but(laterEpoch).initRequest(60_000))
		s.do("as another producer", w.but(otherProducer).initRequest(60_000))
		s.do("with an id that has expired", w.but(unknownID).initRequest(60_000))
	}
	w.add(t, 0)
	w.write("before the rival", t, 0)
	w.start()
	s.do("after the rival", describeTransactions(w.id))
	s.do("the marker", listOffsets(t, -1, 0))
	w.add(t, 0)
	s.do("over an open transaction", w.but(anonymous).initRequest(60_000))
}

func addToTransactions(s *session) {
	version, t := s.versions[kmsg.AddPartitionsToTxn], s.topic("t", 3)
	w := s.writer("w", false)
	s.versions[kmsg.AddPartitionsToTxn] = version
	addOffsets := func(w *writer) kmsg.Request {
		return &kmsg.AddOffsetsToTxnRequest{
			TransactionalID: w.id, ProducerID: w.producer, ProducerEpoch: w.epoch, Group: s.name("g"),
		}
	}
	w.eachImpostor("add a partition", func(w *writer) kmsg.Request { return w.addRequest(t, 0) })
	w.eachImpostor("add offsets", addOffsets)
	s.do("unknown topic", w.addRequest(s.missing(), 0))
	s.do("with unknown partitions", w.addRequest(t, 0, 3, -1))
	s.do("nothing has changed", describeTransactions(w.id))
	s.do("a partition", w.addRequest(t, 1))
	s.do("again", w.addRequest(t, 1))
	s.do("one partition", describeTransactions(w.id))
	s.do("offsets", addOffsets(w))
	s.do("with offsets", describeTransactions(w.id))
	fenced := *w
	w.start()
	s.do("add a partition when fenced", fenced.addRequest(t, 0))
	s.do("add offsets when fenced", addOffsets(&fenced))
	s.do("still nothing is open", describeTransactions(w.id))
}

func endTransactions(s *session) {
	t, w := s.topic("t", 1), s.writer("w", false)
	// end follows the epoch, which the second generation bumps.
	end := func(label string, commit bool) {
		if resp := s.do(label, w.endRequest(commit)).(*kmsg.EndTxnResponse); resp.ErrorCode == 0 && resp.Version >= 5 {
			w.epoch = resp.ProducerEpoch
		}
	}
	s.do("commit nothing", w.endRequest(committing))
	for _, c := range []struct {
		commit bool
		state  string
	}{{committing, "CompleteCommit"}, {aborting, "CompleteAbort"}} {
		w.add(t, 0)
		w.eachImpostor("end", func(w *writer) kmsg.Request { return w.endRequest(c.commit) })
		s.do("still open", describeTransactions(w.id))
		before := *w
		end("end in "+c.state, c.commit)
		w.awaitState("ended", c.state)
		s.do("repeat after "+c.state, before.endRequest(c.commit))
		s.do("contradict "+c.state, before.endRequest(!c.commit))
		if s.since(kmsg.EndTxn, 5) {
			s.do("commit nothing after "+c.state, w.endRequest(committing))
			w.add(t, 0)
			s.do("a late copy after "+c.state, before.endRequest(c.commit))
			s.do("the next is still open", describeTransactions(w.id))
		}
	}
	fenced := *w
	w.start()
	s.do("commit when fenced", fenced.endRequest(committing))
	s.do("abort when fenced", fenced.endRequest(aborting))
	end("abort nothing", aborting)
	if s.since(kmsg.EndTxn, 5) {
		w.awaitState("aborted nothing", "CompleteAbort")
	}
	s.do("the markers", listOffsets(t, -1, 0))
}

func transactionsTimeOut(s *session) {
	t, w := s.topic("t", 1), s.writer("w", false)
	w.epoch = s.do("a short timeout", w.initRequest(1)).(*kmsg.InitProducerIDResponse).ProducerEpoch
	w.add(t, 0)
	w.awaitState("timed out", "CompleteAbort")
	s.do("add after the timeout", w.addRequest(t, 0))
	s.do("commit after the timeout", w.endRequest(committing))
	s.do("abort after the timeout", w.endRequest(aborting))
	s.do("start after the timeout", w.initRequest(60_000))
}

func listTransactions(s *session) {
	t := s.topic("t", 1)
	idle := s.writer("idle", false)
	busy := s.writer("busy", false)
	busy.add(t, 0)
	list := func(label string, change func(*kmsg.ListTransactionsRequest)) {
		req := kmsg.NewPtrListTransactionsRequest()
		change(req)
		s.do(label, req)
	}
	list("all", func(*kmsg.ListTransactionsRequest) {})
	list("by state", func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "Dead", "empty"} })
	list("by no known state", func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Open"} })
	list("by producer", func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{idle.producer, -5} })
	list("by duration", func(r *kmsg.ListTransactionsRequest) { r.DurationFilterMillis = 3_600_000 })
	for _, pattern := range []string{".*-b|.*-busy", "busy", "", "("} {
		list("by pattern "+pattern, func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = &pattern })
	}
}

func abortByHand(s *session) {
	t, w := s.topic("t", 2), s.writer("w", false)
	w.start() // so that there is an earlier epoch
	mark := func(label string, w *writer, coordinatorEpoch int32, commit bool, t topic, partitions ...int32) {
		s.do(label, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: w.producer, ProducerEpoch: w.epoch, CoordinatorEpoch: coordinatorEpoch, Committed: commit,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: partitions}},
		}}})
	}
	stable := func(label string) {
		req := listOffsets(t, -1, 0)
		req.IsolationLevel = 1
		testutil.Must(s.t,
			kerr.ErrorForCode(s.do(label, req).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].ErrorCode))
	}
	w.add(t, 0, 1)
	w.write("write", t, 0, 1)
	mark("in an earlier epoch", w.but(earlierEpoch), 5, aborting, t, 0)
	mark("unknown topic", w, 5, aborting, s.missing(), 0)
	stable("it still hangs")
	mark("abort", w, 5, aborting, t, 0, 2)
	stable("it is over")
	mark("by an earlier coordinator", w, 4, aborting, t, 0)
	mark("commit by hand", w, 5, committing, t, 1)
}
