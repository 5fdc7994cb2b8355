package plan

import (
	"errors"
	"strconv"

	"github.com/partita-log/partita/internal/tools/plan/units"
)

const maxBrokers = 10000

// clusterInput is the cluster's section, read and checked. A capacity of zero was not given, and is not sized.
type clusterInput struct {
	target  Target
	brokers int
	priced  bool

	network, diskBandwidth, diskSize units.Bytes
	replicaLimit                     int

	racks, failedBrokers, failedRacks int
	utilization, diskUtilization      float64
	laggingReaders                    int
}

func (p *planner) readCluster(section Section) clusterInput {
	r := reader{planner: p, Section: section}
	c := clusterInput{
		target: getOr(r, "target", oneOf(map[string]Target{"kraft": Kafka, "zookeeper": KafkaZooKeeper}, Partita,
			Kafka, KafkaZooKeeper), string(Partita), true),
		brokers:       get(r, "broker_count", count(1, maxBrokers)),
		priced:        get(r, "priced", yesOrNo),
		network:       get(r, "network", bandwidth),
		diskBandwidth: get(r, "disk_bandwidth", bandwidth),
		diskSize:      get(r, "disk_size", units.Notation.Size),
		racks:         get(r, "racks", count(1, 100)),
		failedRacks:   get(r, "failed_racks", count(0, 99)),
	}
	failed := "1"
	if c.failedRacks > 0 || c.brokers == 1 {
		failed = "0"
	}
	c.failedBrokers = getOr(r, "failed_brokers", count(0, maxBrokers), failed, true)
	c.replicaLimit = getOr(r, "replica_limit", count(1, 1e7), strconv.Itoa(max(1, targets[c.target].replicasPerBroker)),
		true)
	c.utilization = getOr(r, "broker_utilization", units.Notation.Share, "80%", c.network > 0 || c.diskBandwidth > 0)
	c.diskUtilization = getOr(r, "disk_utilization", units.Notation.Share, "80%", c.diskSize > 0)
	c.laggingReaders = getOr(r, "lagging_readers", count(0, maxGroups), "1", c.diskBandwidth > 0)
	if c.failedRacks > 0 && c.failedRacks >= c.racks {
		r.refuse("failed_racks", "leaves no rack running; set %s to %d or more", p.spell("racks"), c.failedRacks+1)
	}
	return c
}

func bandwidth(n units.Notation, text string) (units.Bytes, error) {
	rate, err := n.Rate(text)
	if err == nil && rate.Records {
		return 0, errors.New("counts records; write it like 10Gbit/s or 500MB/s")
	}
	return units.Bytes(rate.PerSecond), err
}
