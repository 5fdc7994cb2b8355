package machine

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/assignor"
	"github.com/partita-log/partita/internal/coordinator/group/record"
)

func firstHeartbeat(member string, topics ...string) ConsumerHeartbeatRequest {
	return ConsumerHeartbeatRequest{
		Claim:            Claim{Group: "g", Identity: Identity{MemberID: member}},
		RebalanceTimeout: new(time.Minute), Topics: append([]string{}, topics...), Owned: assignor.Assignment{},
	}
}

func TestOversizedJoinLeavesNoTrace(t *testing.T) {
	long := strings.Repeat("x", maxStringBytes+1)
	for name, c := range map[string]struct {
		change func(*ConsumerHeartbeatRequest)
		want   error
	}{
		"group id":    {func(r *ConsumerHeartbeatRequest) { r.Group = long }, kerr.InvalidRequest},
		"member id":   {func(r *ConsumerHeartbeatRequest) { r.MemberID = long }, kerr.InvalidRequest},
		"instance id": {func(r *ConsumerHeartbeatRequest) { r.InstanceID = &long }, kerr.InvalidRequest},
		"subscription": {
			func(r *ConsumerHeartbeatRequest) { r.Topics = []string{strings.Repeat("x", maxGroupMemberBytes)} },
			kerr.GroupMaxSizeReached,
		},
		"long regex": {
			func(r *ConsumerHeartbeatRequest) { r.Regex = new(long[:maxRegexBytes+1]) }, kerr.InvalidRegularExpression,
		},
		"repetitive regex": {
			func(r *ConsumerHeartbeatRequest) { r.Regex = new(strings.Repeat("(a|bc){1000}", 3)) },
			kerr.InvalidRegularExpression,
		},
	} {
		w, req := newWorld(t), firstHeartbeat("a")
		c.change(&req)
		if got := w.sendHeartbeat(req).Err; !errors.Is(got, c.want) || len(w.log) > 0 || w.machine.memberBytes > 0 {
			t.Errorf("%s: got %.200v, %d records and %d bytes charged, want %v and none",
				name, got, len(w.log), w.machine.memberBytes, c.want)
		}
	}
}

func TestRegexMatchesWholeNames(t *testing.T) {
	for text, want := range map[string]bool{
		`a|a.b`: true, `a.*?`: true, `(?i)A\.B`: true, `\Qa.b`: true, `^a.b$`: true, `a|b`: false, `\Qa.`: false,
	} {
		if compiled, err := compileRegex(text); err != nil || compiled.MatchString("a.b") != want {
			t.Errorf("%s: got %v, %v, want one whose match of a.b is %v", text, compiled, err, want)
		}
	}
	if _, err := compileRegex(`a)|(b`); !errors.Is(err, kerr.InvalidRegularExpression) {
		t.Errorf("unbalanced brackets: got %v", err)
	}
}

func TestRegexesOfAGroupAreLimited(t *testing.T) {
	w := newWorld(t)
	join := func(member, regex int) error {
		req := firstHeartbeat(fmt.Sprint(member))
		req.Regex = new(fmt.Sprint("topic-", regex))
		return w.sendHeartbeat(req).Err
	}
	for i := range maxGroupRegexes + 1 {
		if err := join(i, i%maxGroupRegexes); err != nil {
			t.Fatal(err)
		}
	}
	if err := join(-1, -1); !errors.Is(err, kerr.GroupMaxSizeReached) {
		t.Fatalf("one more expression: got %v", err)
	}
	w.sendHeartbeat(ConsumerHeartbeatRequest{Claim: Claim{"g", LeaveEpoch, Identity{MemberID: "1"}}})
	if err := join(-1, -1); err != nil {
		t.Fatalf("after a member left: %v", err)
	}
}

func TestAssignmentsAreLimited(t *testing.T) {
	w := newWorld(t)
	w.createWideTopic("t", 1000)
	w.createTopic("u")
	want := func(group, member string, want error, topics ...string) {
		t.Helper()
		req := firstHeartbeat(member, topics...)
		req.Group = group
		if got := w.sendHeartbeat(req).Err; !errors.Is(got, want) {
			t.Fatalf("%s of %s, with %v: got %v, want %v", member, group, topics, got, want)
		}
	}
	w.machine.assignedBytes = maxMachineAssignedBytes - 10_000 // as if other groups had that
	want("g", "a", nil, "t")
	want("other", "a", kerr.GroupMaxSizeReached, "t")
	want("g", "a", kerr.GroupMaxSizeReached, "t", "u")
	want("g", "b", nil, "t")
	if w.machine.Len() != 1 {
		t.Errorf("there are %d groups, want no trace of the one that was refused", w.machine.Len())
	}
	w.advance(w.config.Consumer.SessionTimeout)
	if got := maxMachineAssignedBytes - w.machine.assignedBytes; got != 10_000 {
		t.Errorf("%d bytes are free once the members are gone, want 10000", got)
	}
	want("other", "a", nil, "t")
}

// TestManyPartitionsFitTheLog also has the log refuse the targets part-way, and fails over in that state.
func TestManyPartitionsFitTheLog(t *testing.T) {
	const partitions, defaultMaxMessageBytes = 100_000, 1 << 20
	w := newWorld(t)
	w.createWideTopic("t", partitions)
	w.onAppend = func(records []record.Raw, _ error) {
		size := 0
		for _, raw := range records {
			size += len(raw.Key) + len(raw.Value)
		}
		if size > defaultMaxMessageBytes {
			t.Errorf("a batch has %d bytes", size)
		}
	}
	static := func(member string) ConsumerHeartbeatRequest {
		req := firstHeartbeat(member, "t")
		req.InstanceID = new("instance")
		return req
	}
	want := func(req ConsumerHeartbeatRequest, count int) {
		t.Helper()
		if result := w.sendHeartbeat(req); result.Err != nil || len(result.Assignment[w.image.Topic("t").ID]) != count {
			t.Fatalf("%s has %d partitions (%v), want %d",
				req.MemberID, len(result.Assignment[w.image.Topic("t").ID]), result.Err, count)
		}
	}
	want(static("a"), partitions)
	pause := static("a")
	pause.Generation = LeaveStaticEpoch
	want(pause, 0)
	want(static("successor"), partitions)

	w.refusals = []bool{false, false, true} // the member, one target, and then the other
	if err := w.sendHeartbeat(firstHeartbeat("b", "t")).Err; !errors.Is(err, kerr.CoordinatorNotAvailable) {
		t.Fatalf("got %v, want the log's refusal", err)
	}
	w.restart()
	want(firstHeartbeat("b", "t"), 0)
	want(static("successor"), partitions/2)
	want(firstHeartbeat("b", "t"), partitions/2)
	checkInvariants(w)
}
