//go:build linux

package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

var (
	faultsFlag   = flag.Int("faults", 0, "inject this many faults in all (default: each kind once)")
	seedFlag     = flag.Uint64("seed", 0, "the seed of the schedule (default: a random one)")
	clustersFlag = flag.Int("clusters", 1, "split the faults among this many clusters, of which -parallel run at once")
	nodesFlag    = flag.Int("nodes", 3, "the nodes of each cluster, at least 3")
	kindsFlag    = flag.String("kinds", "", "inject only the kinds of fault that match this regular expression")
	tieredFlag   = flag.Bool("tiered", false, "tier the topics to SeaweedFS, hurt that too, and end with a restore")
)

// recoveryLimit is how long after a fault's end clients may still be affected.
var recoveryLimit = 30 * time.Second

const (
	pollInterval = 40 * time.Millisecond

	steadyTopic     = "steady" // always has three replicas
	movingTopic     = "moving" // is reassigned
	topicPartitions = 4
)

// hasty settings keep faults short, and make background work frequent enough to meet them.
var hasty = harness.Settings{
	"broker.heartbeat.interval.ms":            "100",
	"broker.session.timeout.ms":               "800",
	"broker.lease.ms":                         "1500",
	"controller.quorum.election.timeout.ms":   "400",
	"replica.lag.time.max.ms":                 "750",
	"log.stall.max.ms":                        "600",
	"leader.imbalance.check.interval.seconds": "1",
	"group.min.session.timeout.ms":            "1000",
	"group.initial.rebalance.delay.ms":        "0",
	"offsets.topic.num.partitions":            "3",
	"transaction.state.log.num.partitions":    "3",
	"log.scrub.interval.ms":                   "1000",
	"log.flush.offset.checkpoint.interval.ms": "2000",
	"log.roll.ms":                             "15000",
	"log.journal.bytes":                       "4194304",
	"log.reserve.bytes":                       "1048576",
	// Replicas are compared byte for byte, and each compacts in its own time.
	"log.cleaner.enable": "false",
}

func TestMain(m *testing.M) {
	if len(os.Args) > 3 && os.Args[1] == wrapperArg {
		fmt.Fprintln(os.Stderr, wrap(os.Args[2], os.Args[3:]))
		os.Exit(1)
	}
	flag.DurationVar(&recoveryLimit, "recovery", recoveryLimit, "how long clients may take to recover from a fault")
	m.Run()
}

func TestFaults(t *testing.T) {
	if *faultsFlag < 0 || *clustersFlag < 1 || *nodesFlag < 3 {
		t.Fatal("-faults must not be negative, -clusters must be at least 1, and -nodes at least 3")
	}
	seed := *seedFlag
	if seed == 0 {
		seed = uint64(rand.Uint32())
	}
	t.Logf("-seed %d", seed)
	all := kinds
	if *tieredFlag {
		all = slices.Concat(kinds, bucketKinds)
		harness.SetVariables(t, broker.S3Environment()...)
	}
	faults, err := schedule(all, seed, *faultsFlag, *kindsFlag)
	testutil.Must(t, err)
	binary, err := broker.BuildPartita(t.Context(), t.TempDir())
	testutil.Must(t, err)
	for i := range *clustersFlag {
		t.Run(fmt.Sprint("cluster-", i+1), func(t *testing.T) {
			t.Parallel()
			var r *run
			if *tieredFlag {
				b := startBucket(t)
				r = startRun(t, binary, b, hasty, hastyShares, hastyBucket, b.settings)
			} else {
				r = startRun(t, binary, nil, hasty, hastyShares)
			}
			r.startSharers()
			for _, f := range faults[i*len(faults) / *clustersFlag : (i+1)*len(faults) / *clustersFlag] {
				r.suffer(f, len(faults))
			}
			r.finish()
			if *tieredFlag {
				r.restore()
			}
		})
	}
}

// run is one cluster under load.
type run struct {
	t       *testing.T
	ctx     context.Context
	cluster *broker.Cluster
	network *network
	disks   map[int32]*disk
	client  *kgo.Client
	admin   *kadm.Client
	load    *load
	ledger  *ledger
	sharers *sharers // nil beside a release without share groups
	bucket  *bucket  // nil without tiering

	stopRereaders func()

	fault  fault // the one under way
	before view  // when it began
}

func startRun(t *testing.T, binary string, b *bucket, settings ...harness.Settings) *run {
	all := harness.Settings{}
	for _, some := range settings {
		maps.Copy(all, some)
	}
	r := &run{t: t, ctx: t.Context(), network: newNetwork(t), disks: map[int32]*disk{}, bucket: b}
	r.cluster = startCluster(t, binary, broker.ClusterOptions{
		Options: broker.Options{Settings: all}, Nodes: *nodesFlag, Route: r.network.route,
		Adjust: func(id int32, opts *broker.Options) {
			r.disks[id] = newDisk(t)
			opts.Wrapper = r.disks[id].wrapper
		},
	})
	r.client = harness.Client(t, r.cluster.Nodes[0].Addr, impatient(r.cluster.Addrs())...)
	r.admin = kadm.NewClient(r.client)
	// Even with two replicas, no record may depend on the one disk that is wiped next.
	configs := map[string]*string{"min.insync.replicas": new("2")}
	partitions := append(partitionsOf(steadyTopic), partitionsOf(movingTopic)...)
	if b != nil {
		testutil.Get(r.admin.CreateTopic(r.ctx, topicPartitions, 3, configs, plainTopic))
		partitions = append(partitions, partitionsOf(plainTopic)...)
		configs["remote.storage.enable"] = new("true")
	}
	_, err := r.admin.CreateTopics(r.ctx, topicPartitions, 3, configs,
		steadyTopic, movingTopic, steadyLedger, movingLedger)
	testutil.Must(t, err)
	r.load = startLoad(t, r.cluster.Addrs(), partitions)
	r.ledger = startLedger(r.load)
	if b != nil {
		r.stopRereaders = background(t, r.load.reread, r.ledger.reread)
	}
	r.recover()
	return r
}

func partitionsOf(topic string) (partitions []partition) {
	for number := range int32(topicPartitions) {
		partitions = append(partitions, partition{topic, number})
	}
	return partitions
}

func (r *run) suffer(f fault, total int) {
	r.fault = f
	began := time.Now()
	r.t.Logf("%s fault %d of %d: %s", began.Format("15:04:05.000"), f.number, total, f.name)
	if f.random.IntN(2) == 0 {
		r.load.stirGroup()
	}
	detail := f.inject(r)
	lasted := time.Since(began)
	took := r.recover()
	r.t.Logf("  %s; lasted %.1f s; clients recovered in %.1f s", detail, lasted.Seconds(), took.Seconds())
}

// recover returns how long the clients took. It also waits for the replicas, and
// compares them now, because a later fault may replace one that has gone astray.
func (r *run) recover() time.Duration {
	ended, commitsAgain := time.Now(), r.ledger.commitsAgain()
	rereadsAgain := r.load.rereadsAgain()
	r.awaitBy(ended.Add(recoveryLimit), "every partition takes writes", r.load.takesWrites(r.load.partitions))
	r.awaitBy(ended.Add(recoveryLimit), "the group catches up", r.load.catchesUp())
	r.awaitBy(ended.Add(recoveryLimit), "transactions commit and show", commitsAgain)
	if r.sharers != nil {
		r.awaitBy(ended.Add(recoveryLimit), "the share group catches up", r.sharersCatchUp())
	}
	if r.bucket != nil {
		r.awaitBy(ended.Add(recoveryLimit), "offloaded records are read", rereadsAgain)
	}
	took := time.Since(ended)
	promised := r.load.promised()
	r.awaitWhole()
	stored := map[int32]map[replicaKey]localLog{}
	for _, node := range r.cluster.Nodes {
		stored[node.ID] = testutil.Get(runningLogs(node, r.t.TempDir()))
	}
	if r.bucket != nil {
		r.awaitBy(ended.Add(recoveryLimit), "the bucket catches up", r.bucket.restoresTo(r.ctx, ended))
		r.learnServed(promised)
	}
	for p, end := range promised {
		r.compare(stored, p, end)
	}
	return took
}

func (r *run) awaitWhole() {
	r.await("the cluster is whole", func() (err error) {
		r.before, err = whole(r.ctx, r.cluster)
		return err
	})
}

// compare returns the batches below an offset, on which the replicas must agree.
// Those of a tiered topic may lack the first ones, and must also agree with what consumers are given.
func (r *run) compare(stored map[int32]map[replicaKey]localLog, p partition, end int64) []storedBatch {
	at := r.before.partitions[p]
	var replicas [][]byte
	for _, id := range at.Replicas {
		local := stored[id][replicaKey{at.topicID, p.number}]
		if r.bucket != nil {
			local.data = append(r.bucket.servedBelow(p, local.start), local.data...)
		}
		replicas = append(replicas, local.data)
	}
	if r.bucket != nil && slices.Contains(tieredTopics, p.topic) {
		replicas = append(replicas, r.bucket.servedBelow(p, end))
	}
	batches, err := readIdentical(replicas, end)
	if err != nil {
		r.t.Fatalf("%v on nodes %v: %v", p, at.Replicas, err)
	}
	return batches
}

func (r *run) await(what string, check func() error) {
	r.t.Helper()
	r.awaitBy(time.Now().Add(recoveryLimit), what, check)
}

// awaitBy polls until check passes. It ends the test at once if a node crashes or a client is let down.
func (r *run) awaitBy(deadline time.Time, what string, check func() error) {
	r.t.Helper()
	for {
		trouble := r.load.failed()
		for _, node := range r.cluster.Nodes {
			trouble = errors.Join(trouble, node.Crashed())
		}
		testutil.Must(r.t, trouble)
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("%s waited in vain until %s:\n%v", time.Now().Format("15:04:05.000"), what, err)
		}
		time.Sleep(pollInterval)
	}
}

// finish checks the whole history against the data files.
func (r *run) finish() {
	if r.bucket != nil {
		r.stopRereaders()
	}
	r.ledger.stopWriters()
	r.load.stopWriters()
	r.await("the group has every record", r.load.catchesUp())
	r.load.stopGroup()
	if r.sharers != nil {
		r.await("the share group has finished every record", r.sharersCatchUp())
		r.sharers.stop()
	}
	r.await("every acknowledged commit shows", func() error { return r.load.checkMarkers(r.ctx, r.admin) })
	r.finishLedger()
	ends := r.ends(append(r.load.topics(), steadyLedger, movingLedger, "__consumer_offsets", "__transaction_state")...)
	r.awaitWhole()
	if r.bucket != nil {
		r.finishBucket(ends)
	}
	testutil.Must(r.t, r.cluster.Stop())

	stored := map[int32]map[replicaKey]localLog{}
	for _, node := range r.cluster.Nodes {
		stored[node.ID] = testutil.Get(storedLogs(node.DataDir, node.ID))
	}
	h := &r.load.history
	h.logs = map[partition][]recordID{}
	for p, end := range ends {
		if batches := r.compare(stored, p, end); slices.Contains(r.load.partitions, p) {
			var err error
			h.logs[p], err = recordsOf(batches)
			testutil.Must(r.t, err)
		}
	}
	testutil.Must(r.t, h.check())
	if r.sharers != nil {
		r.checkSharers(h.logs)
	}
	r.t.Logf("checked %d acknowledged records, %d deliveries and %d commits",
		len(h.acked), len(h.delivered), len(r.load.markers))
	if r.bucket != nil {
		r.t.Logf("checked %d records that were read again after they were offloaded", len(h.reread))
	}
}

func (r *run) ends(topics ...string) (ends map[partition]int64) {
	r.await("every partition tells its end", func() (err error) {
		ends, err = byPartition(r.admin.ListEndOffsets(r.ctx, topics...))
		return err
	})
	return ends
}
