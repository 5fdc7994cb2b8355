package history

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

type fakeNode struct {
	*Gauge
	arrived             map[kafka.TopicID]int64
	lags                map[[2]string]kafka.Lag // by group and topic
	frozen              bool
	awake               int
	surveys, partitions int
}

// cluster is two nodes, and the recorder of a third. A test changes it only between steps.
type cluster struct {
	*Recorder
	mu    sync.Mutex // tells the race detector so
	image *metadata.Image
	nodes map[kafka.NodeID]*fakeNode
}

var orders, payroll, offsets = topicID(1), topicID(2), topicID(3)

func topicID(n int) (id kafka.TopicID) {
	binary.BigEndian.PutUint32(id[:], uint32(n))
	return id
}

func inCluster(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{image: metadata.Empty(), nodes: map[kafka.NodeID]*fakeNode{}}
		c.mu.Lock()
		for id := range kafka.NodeID(2) {
			n := &fakeNode{arrived: map[kafka.TopicID]int64{}, lags: map[[2]string]kafka.Lag{}, awake: 1}
			n.Gauge = NewGauge(Options{
				NodeID: id, Step: DefaultStep, TakeArrivals: n.take, Lags: n.visit,
				Awake: func() int { return n.awake },
			})
			c.nodes[id] = n
			c.register(id, false)
		}
		c.Recorder = record(DefaultStep, func() *metadata.Image {
			c.mu.Lock()
			defer c.mu.Unlock()
			return c.image
		}, c.askAll)
		defer c.Close()
		test(t, c)
	})
}

func (c *cluster) register(id kafka.NodeID, fenced bool) {
	node := metadata.Node{ID: id, Level: metadata.CurrentLevel, Fenced: fenced}
	c.image = testutil.Get(c.image.Apply(c.image.Index()+1, metadata.Entry{
		Basis: c.image.Index(), Records: []metadata.Record{metadata.RegisterBroker{Node: node}},
	})).After
}

func (n *fakeNode) take(visit func(kafka.TopicID, bool, int64)) {
	for topic, records := range n.arrived {
		visit(topic, topic == offsets, records)
	}
	clear(n.arrived)
}

func (n *fakeNode) visit(visit func(group, topic string, lag kafka.Lag)) int {
	n.surveys++
	for pair, lag := range n.lags {
		visit(pair[0], pair[1], lag)
	}
	return n.partitions
}

func (c *cluster) askAll(ctx context.Context, questions map[kafka.NodeID]question) (all []peer.Result[answer]) {
	for _, id := range slices.Sorted(maps.Keys(questions)) {
		result := peer.Result[answer]{Node: id, Err: context.DeadlineExceeded}
		if !c.nodes[id].frozen {
			result.Response, result.Err = c.nodes[id].answer(ctx, questions[id])
		}
		all = append(all, result)
	}
	return all
}

func (c *cluster) pass(steps int) {
	c.mu.Unlock()
	time.Sleep(time.Duration(steps) * DefaultStep)
	synctest.Wait()
	c.mu.Lock()
}

// wantLast also checks that nothing is known before those values.
func wantLast(t *testing.T, s Series, want ...float64) {
	t.Helper()
	want = append(slices.Repeat([]float64{Gap}, Points-len(want)), want...)
	if !slices.Equal(s.Values[:], want) {
		t.Errorf("the series ends with %v, want %v", s.Values[Points-12:], want[Points-12:])
	}
}

func only(topic kafka.TopicID) map[kafka.TopicID]bool { return map[kafka.TopicID]bool{topic: true} }

func TestTrafficIsSummedOverTheNodes(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		maps.Copy(c.nodes[0].arrived, map[kafka.TopicID]int64{orders: 100, offsets: 1000})
		maps.Copy(c.nodes[1].arrived, map[kafka.TopicID]int64{orders: 50, payroll: 20})
		c.pass(2)
		wantLast(t, c.Traffic(), 17, 0)
		wantLast(t, c.TrafficOf(only(orders)), 15, 0)
		wantLast(t, c.TrafficOf(nil), 0, 0)
		c.pass(Points - 1)
		wantLast(t, c.Traffic(), slices.Repeat([]float64{0}, Points)...)
	})
}

func TestEveryAskerOfAStepGetsItsTraffic(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.nodes[0].arrived[orders] = 100
		c.pass(1)
		c.nodes[0].arrived[orders] = 50
		late := time.Now().Add(2 * time.Second)
		testutil.Equal(t, c.nodes[0].traffic(askStep, late).Total, 10)
		testutil.Equal(t, c.nodes[0].traffic(askRecent, late).Total, 12.5)
		c.pass(1)
		wantLast(t, c.Traffic(), 10, 5)
	})
}

func TestWhatWasNotSeenIsAGap(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.nodes[0].lags[[2]string{"near", "orders"}] = kafka.Lag{AtLeast: 7}
		c.nodes[1].lags[[2]string{"far", "orders"}] = kafka.Lag{}
		c.pass(1)
		c.nodes[1].frozen, c.nodes[1].arrived[orders] = true, 900
		c.pass(2)
		c.nodes[1].frozen = false // it cannot tell when those records came
		c.pass(2)
		c.register(1, true)
		c.nodes[0].lags[[2]string{"near", "payroll"}] = kafka.UnknownLag
		c.pass(2)
		wantLast(t, c.Traffic(), 0, Gap, Gap, Gap, 0, Gap, 0)
		wantLast(t, c.Lag("near"), 7, 7, 7, 7, 7, Gap, Gap)
		wantLast(t, c.Lag("far"), 0, Gap, Gap, 0, 0, Gap, Gap)
		wantLast(t, c.Lag("nobody"))
		c.Close()
		c.pass(3)
		wantLast(t, c.Lag("near"), 7, 7, 7, 7, 7, Gap, Gap, Gap, Gap)
	})
}

func TestLagWithinTellsNothingOfOtherTopics(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.nodes[0].lags[[2]string{"shop", "orders"}] = kafka.Lag{AtLeast: 7}
		c.pass(1)
		c.nodes[0].lags[[2]string{"shop", "payroll"}] = kafka.Lag{AtLeast: 100}
		c.pass(1)
		wantLast(t, c.Lag("shop"), 7, 107)
		wantLast(t, c.LagWithin("shop", []string{"orders"}), 7, Gap)
	})
}

func TestASleepingClusterIsSeldomSurveyed(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		pair := [2]string{"shop", "orders"}
		c.nodes[0].lags[pair], c.nodes[0].awake, c.nodes[1].awake = kafka.Lag{AtLeast: 7}, 0, 0
		c.pass(restSteps + 1)
		testutil.Equal(t, c.nodes[0].surveys, 2)
		c.nodes[0].lags[pair], c.nodes[1].awake = kafka.Lag{AtLeast: 8}, 1
		c.pass(1)
		wantLast(t, c.Lag("shop"), append(slices.Repeat([]float64{7}, restSteps+1), 8)...)
	})
}

func TestManyPartitionsAreSurveyedLessOften(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.nodes[0].partitions, c.nodes[1].partitions = manyPartitions+1, manyPartitions
		c.pass(2 * slowSteps)
		testutil.Equal(t, c.nodes[0].surveys, 2)
		testutil.Equal(t, c.nodes[1].surveys, 2*slowSteps)
	})
}

func TestMemoryIsBounded(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		const many = 3 * MaxTopics
		for i := range many {
			n := c.nodes[kafka.NodeID(i%2)]
			n.arrived[topicID(10+i)] = int64(10 * (i + 1))
			n.lags[[2]string{fmt.Sprint(i), "orders"}] = kafka.Lag{AtLeast: int64(i)}
		}
		c.pass(1)
		f := c.frames[c.latest%Points]
		if topics, groups := cap(f.traffic.Topics), cap(f.lags); topics > MaxTopics*5/4 || groups > MaxGroups*5/4 {
			t.Errorf("a frame has room for %d topics and %d groups", topics, groups)
		}
		wantLast(t, c.Traffic(), many*(many+1)/2)
		wantLast(t, c.TrafficOf(only(topicID(9+many))), many)
		wantLast(t, c.Lag(fmt.Sprint(many-1)), many-1)
		for _, left := range []Series{c.TrafficOf(only(topicID(10))), c.Lag("1")} {
			wantLast(t, left)
			testutil.Equal(t, left.Crowded, true)
		}

		for i := range maxReported + 1 {
			c.nodes[0].arrived[topicID(10+i)] = 10
		}
		c.nodes[1].arrived[topicID(10)] = 1000 // which is not all that it has
		c.pass(1)
		wantLast(t, c.Traffic(), many*(many+1)/2, maxReported+101)
		wantLast(t, c.TrafficOf(only(topicID(10))))
	})
}
