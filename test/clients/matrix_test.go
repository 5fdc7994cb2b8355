package clients

import (
	"flag"
	"slices"
	"testing"

	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
	"github.com/partita-log/partita/test/internal/raw"
)

var groupsOnOneNode = flag.Bool("one-node", false, "run the tests of groups and transactions on one node too")

func TestClients(t *testing.T) {
	clients := driver.Install(t)
	harness.OnOneAndThreeNodes(t, func(t *testing.T, nodes int) { testMatrix(t, nodes, clients) })
}

func testMatrix(t *testing.T, nodes int, clients []driver.Client) {
	settings := harness.Settings{"log.cleaner.backoff.ms": "100", "log.retention.check.interval.ms": "100"}
	addr := harness.StartSubjectCluster(t, nodes, settings).Nodes[0].Addr
	compacted := newCompactedTopic(t, addr)

	pool := harness.NewPool(t, 8)
	pool.Run("broker restarts", func(t *testing.T) { testBrokerRestarts(t, nodes, clients) })
	if nodes > 1 {
		pool.Run("consumer protocol", func(t *testing.T) { testConsumerProtocol(t, clients) })
		pool.Run("rolls between protocols", func(t *testing.T) { testRolls(t, clients) })
		pool.Run("share group", func(t *testing.T) { testShareGroup(t, clients) })
	}
	for i, client := range clients {
		if nodes > 1 { // each codec costs a process, so here the clients share them out
			client.Codecs = client.Codecs[i%len(client.Codecs):][:1]
		}
		pool.Run(client.Name+"/codecs", func(t *testing.T) { testCodecs(t, addr, client) })
		pool.Run(client.Name+"/compacted topic", func(t *testing.T) { compacted.testReading(t, client) })
		if nodes == 1 {
			pool.Run(client.Name+"/recompressed", func(t *testing.T) { testRecompressed(t, addr, client) })
		}
		if nodes == 1 && !*groupsOnOneNode {
			continue
		}
		if client.Transactional {
			pool.Run(client.Name+"/transactions", func(t *testing.T) { testTransactions(t, addr, client, clients) })
		}
		if client.Tunable {
			pool.Run(client.Name+"/retention", func(t *testing.T) { testRetention(t, addr, client) })
			pool.Run(client.Name+"/eager rebalances", func(t *testing.T) { testRebalances(t, addr, client, "range") })
			pool.Run(client.Name+"/cooperative rebalances", func(t *testing.T) {
				testRebalances(t, addr, client, "cooperative-sticky")
			})
			pool.Run(client.Name+"/static members", func(t *testing.T) { testStaticMembers(t, addr, client) })
		}
	}
	pool.Run("a group for each client", func(t *testing.T) { testSeparateGroups(t, addr, clients) })
	pool.Wait()
}

// testCodecs has two members share what the same library produces, with default settings throughout.
func testCodecs(t *testing.T, addr string, client driver.Client) {
	topic := newTopic(t, addr, 4)
	group := topic.newGroup(client)
	members := []*driver.Member{group.start(), group.start()}
	group.awaitStable(2)

	for _, codec := range client.Codecs {
		before := topic.storedBatches()
		client.Produce(t, addr, topic.name, codec, topic.nextRecords())
		topic.awaitVisible()
		for partition, batches := range topic.storedBatches() {
			for _, batch := range batches[len(before[partition]):] {
				if stored := raw.Codecs[batch.Attributes&raw.CodecMask]; stored != codec {
					t.Errorf("asked for %s, but partition %d has %s at offset %d",
						codec, partition, stored, batch.FirstOffset)
				}
			}
		}
	}

	group.awaitEverything()
	first, second := partitionsRead(members[0]), partitionsRead(members[1])
	if len(first) != 2 || len(second) != 2 ||
		slices.ContainsFunc(first, func(p int32) bool { return slices.Contains(second, p) }) {
		t.Errorf("the members read partitions %v and %v, want two each and none shared", first, second)
	}
	group.awaitCommits()
	for _, member := range members {
		member.Stop()
	}
	group.awaitEmpty()
}

func partitionsRead(member *driver.Member) []int32 {
	var partitions []int32
	for _, record := range member.Records() {
		partitions = append(partitions, record.Partition)
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

// testSeparateGroups has a lone member of each group read all of one topic, which was written before it came.
func testSeparateGroups(t *testing.T, addr string, clients []driver.Client) {
	topic := newTopic(t, addr, 5)
	topic.produce()
	var groups []*group
	for _, client := range clients {
		group := topic.newGroup(client)
		group.start()
		groups = append(groups, group)
	}
	for _, group := range groups {
		group.awaitEverything()
	}
}
