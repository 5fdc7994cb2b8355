package clients

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
)

// group is a consumer group whose members all use one client to read one topic.
type group struct {
	t        *testing.T
	name     string
	topic    *topic
	client   driver.Client
	settings []string
	admin    *kadm.Client
	members  []*driver.Member // past ones too
}

func (tp *topic) newGroup(client driver.Client, settings ...string) *group {
	return &group{
		t: tp.t, name: tp.name + "-" + client.Name, topic: tp, client: client, settings: settings,
		admin: harness.Admin(tp.t, tp.addr),
	}
}

func (g *group) start(settings ...string) *driver.Member {
	member := g.client.Consume(g.t, g.topic.addr, g.topic.name, g.name, slices.Concat(g.settings, settings)...)
	g.members = append(g.members, member)
	return member
}

// await polls the group's description until check accepts it.
func (g *group) await(check func(kadm.DescribedGroup) error) (described kadm.DescribedGroup) {
	g.t.Helper()
	testutil.Eventually(g.t, func() error {
		g.records() // fails at once if a member has
		groups, err := g.admin.DescribeGroups(g.t.Context(), g.name)
		described = groups[g.name]
		if err != nil || described.Err != nil {
			return errors.Join(err, described.Err)
		}
		return check(described)
	})
	return described
}

// awaitStable waits until every partition has one owner among that many members, and their shares are even.
func (g *group) awaitStable(members int) kadm.DescribedGroup {
	g.t.Helper()
	return g.await(func(described kadm.DescribedGroup) error {
		if described.State != "Stable" || len(described.Members) != members {
			return fmt.Errorf("%s is %s with %d members, want Stable with %d",
				g.name, described.State, len(described.Members), members)
		}
		var owned []int32
		var shares []int
		for _, member := range described.Members {
			before := len(owned)
			if assignment, ok := member.Assigned.AsConsumer(); ok {
				for _, topic := range assignment.Topics {
					owned = append(owned, topic.Partitions...)
				}
			}
			shares = append(shares, len(owned)-before)
		}
		slices.Sort(owned)
		if len(owned) != int(g.topic.partitions) || len(slices.Compact(slices.Clone(owned))) != len(owned) ||
			slices.Max(shares) > slices.Min(shares)+1 {
			return fmt.Errorf("the members of %s own partitions %v in shares of %v", g.name, owned, shares)
		}
		return nil
	})
}

func (g *group) awaitEmpty() {
	g.t.Helper()
	g.await(func(described kadm.DescribedGroup) error {
		if described.State != "Empty" {
			return fmt.Errorf("%s is %s, want Empty", g.name, described.State)
		}
		return nil
	})
}

func (g *group) records() []driver.Record {
	var records []driver.Record
	for _, member := range g.members {
		records = append(records, member.Records()...)
	}
	return records
}

// awaitEverything waits until the members together have read each record once, and checks each key's order.
func (g *group) awaitEverything() {
	g.t.Helper()
	var records []driver.Record
	testutil.Eventually(g.t, func() error {
		records = g.records()
		if len(records) < g.topic.count() {
			return fmt.Errorf("%s has read %d of %d records", g.name, len(records), g.topic.count())
		}
		return nil
	})
	for _, member := range g.members {
		next := map[int32]int64{}
		for _, r := range member.Records() {
			if r.Offset < next[r.Partition] {
				g.t.Fatalf("a member of %s read offset %d of partition %d after %d",
					g.name, r.Offset, r.Partition, next[r.Partition]-1)
			}
			next[r.Partition] = r.Offset + 1
		}
	}
	slices.SortFunc(records, func(a, b driver.Record) int { return cmp.Compare(a.Offset, b.Offset) })
	read := map[string][]string{}
	for _, r := range records {
		read[r.Key] = append(read[r.Key], r.Value)
	}
	for key, want := range g.topic.written {
		if !slices.Equal(read[key], want) {
			g.t.Fatalf("for %s, %s read %.3q, want %.3q", key, g.name, read[key], want)
		}
	}
}

// awaitCommits waits until the group has committed the end of every partition.
func (g *group) awaitCommits() {
	g.t.Helper()
	testutil.Eventually(g.t, func() error {
		offsets, err := g.admin.FetchOffsets(g.t.Context(), g.name)
		if err != nil {
			return err
		}
		var committed int64
		offsets.Each(func(o kadm.OffsetResponse) { committed += o.At })
		if committed != int64(g.topic.count()) {
			return fmt.Errorf("%s has committed %d of %d records", g.name, committed, g.topic.count())
		}
		return nil
	})
}

func (g *group) produceAndCatchUp() {
	g.t.Helper()
	g.topic.produce()
	g.awaitEverything()
	g.awaitCommits()
}

// generation finds what no admin request shows, by trying each generation in a member's heartbeat.
func (g *group) generation() int32 {
	g.t.Helper()
	const mostGenerations = 100
	member := g.await(func(described kadm.DescribedGroup) error {
		if described.State != "Stable" {
			return fmt.Errorf("%s is %s", g.name, described.State)
		}
		return nil
	}).Members[0]
	client := harness.Client(g.t, g.topic.addr) // it finds the coordinator
	for generation := range int32(mostGenerations) {
		resp, err := client.Request(g.t.Context(), &kmsg.HeartbeatRequest{
			Group: g.name, MemberID: member.MemberID, Generation: generation,
		})
		testutil.Must(g.t, err)
		if code := resp.(*kmsg.HeartbeatResponse).ErrorCode; code != kerr.IllegalGeneration.Code {
			testutil.Must(g.t, kerr.ErrorForCode(code))
			return generation
		}
	}
	g.t.Fatalf("%s is past generation %d", g.name, mostGenerations)
	return 0
}
