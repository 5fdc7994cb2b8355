package plan

import (
	"cmp"
	"math"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// internalPartitions are those of __consumer_offsets and __transaction_state.
const internalPartitions = 50 + 50

// demand is what all topics together ask of the brokers. Traffic is at the peak, as if all peaks came at once.
type demand struct {
	written, uploaded, in, out, disk, storage units.Bytes
	partitions, replicas, segments            int
	// widest is the largest replication factor.
	widest int
}

func (p *planner) demandOf(topics []*sizing) demand {
	var d demand
	for _, t := range topics {
		written := t.stored(t.peak)
		copies := units.Bytes(t.replicas)
		readers := max(1, len(t.groups))
		if len(t.groups) == 0 && written > 0 {
			p.assume(t.name, "group", "one reader")
		}
		d.written += written
		d.in += written * copies
		d.out += written * (copies - 1 + units.Bytes(readers))
		if p.copies(t) {
			d.uploaded += written
		}
		d.disk += written * (copies + units.Bytes(min(readers, p.cluster.laggingReaders)))
		if t.out.StorageBytes != nil {
			d.storage += *t.out.StorageBytes
		}
		d.partitions += t.out.Partitions
		d.replicas += t.out.Partitions * t.replicas
		d.segments = ceil(float64(d.segments) + float64(t.out.Partitions*t.replicas)*float64(t.segments()))
		d.widest = max(d.widest, t.replicas)
	}
	internal := internalPartitions * min(3, d.widest)
	d.partitions += internalPartitions
	d.replicas += internal
	d.segments += internal
	return d
}

// Spell writes an amount of the resource in its unit.
func (name ResourceName) Spell(amount float64) string {
	switch name {
	case Storage:
		return units.Bytes(amount).String()
	case ReplicaCount:
		return words.Number(ceil(amount))
	default:
		return units.Rate{PerSecond: amount}.String()
	}
}

// Title names the resource in a sentence.
func (name ResourceName) Title() string {
	return map[ResourceName]string{
		NetworkIn: "inbound network", NetworkOut: "outbound network", DiskBandwidth: "disk bandwidth",
		Storage:      "storage",
		ReplicaCount: "replicas", Replication: "the replication factor", Failure: "the failure to survive",
	}[name]
}

func (p *planner) sizeCluster(topics []*sizing) Cluster {
	in, d := p.cluster, p.demandOf(topics)
	c := Cluster{
		Target: in.target, Binding: Failure, Partitions: d.partitions, Replicas: d.replicas, Remarks: newRemarks(),
	}
	if d.in > 0 {
		c.explain("Inbound: writes of %s as stored, each × its replicas = %s",
			NetworkIn.Spell(float64(d.written)), NetworkIn.Spell(float64(d.in)))
		c.explain("Outbound: those writes, each × (replicas − 1 + groups) = %s", NetworkOut.Spell(float64(d.out)))
		c.explain("Disk: those writes, each × (replicas + lagging readers) = %s", DiskBandwidth.Spell(float64(d.disk)))
	}
	if d.uploaded > 0 {
		d.out += d.uploaded
		c.explain("Outbound, with %s of uploads: %s",
			NetworkOut.Spell(float64(d.uploaded)), NetworkOut.Spell(float64(d.out)))
	}
	if dead := targets[in.target].awaitingErasure(topics); dead > 0 {
		c.explain("Storage: the topics' %v + up to %v deleted, in files with records that are kept longer = %v",
			d.storage, dead, d.storage+dead)
		d.storage += dead
	}
	need := 1.0
	for _, r := range []struct {
		name                     ResourceName
		demand, capacity, target float64
	}{
		{NetworkIn, float64(d.in), float64(in.network), in.utilization},
		{NetworkOut, float64(d.out), float64(in.network), in.utilization},
		{DiskBandwidth, float64(d.disk), float64(in.diskBandwidth), in.utilization},
		{Storage, float64(d.storage), float64(in.diskSize), in.diskUtilization},
		{ReplicaCount, float64(d.replicas), float64(in.replicaLimit), 1},
	} {
		c.Resources = append(c.Resources, Resource{
			Name: r.name, Demand: math.Round(r.demand), PerBroker: known(r.capacity),
		})
		if r.capacity > 0 && r.demand > 0 {
			brokers := r.demand / (r.capacity * r.target)
			c.explain("Brokers for %s: %s ÷ (%s × %s) = %s", r.name.Title(), r.name.Spell(r.demand),
				r.name.Spell(r.capacity), units.Percent(r.target), roundedUp(brokers))
			if brokers > need*(1+1e-9) {
				need, c.Binding = brokers, r.name
			}
		}
	}
	if need > 100*maxBrokers {
		p.faults.Add("",
			"the plan would need more than %s brokers for %s, which is absurd; check the units of the brokers' figures",
			words.Number(100*maxBrokers), c.Binding.Title())
		return c
	}
	c.MinBrokers = in.fewestBrokers(ceil(need), 1)
	if withCopies := in.fewestBrokers(ceil(need), d.widest); withCopies > c.MinBrokers ||
		c.Binding == Failure && c.MinBrokers == d.widest {
		c.MinBrokers, c.Binding = withCopies, Replication
	}
	c.Brokers = cmp.Or(in.brokers, c.MinBrokers)
	c.Survivors = in.survivors(c.Brokers)
	c.explain("Brokers: %s must survive the loss of %s, and a partition has up to %s, so %s",
		words.Number(ceil(need)), in.failure(), words.Count(d.widest, "replica"), words.Number(c.MinBrokers))
	for i, r := range c.Resources {
		if r.PerBroker != nil && c.Survivors > 0 {
			c.Resources[i].Utilization = new(neat(r.Demand / (*r.PerBroker * float64(c.Survivors))))
		}
	}
	c.Costs = targets[in.target].costs(&c, d.segments, d.widest > 1)
	c.Bucket = p.sizeBucket(&c, topics)
	if c.Brokers < d.widest || c.Survivors < ceil(need) {
		c.problem("too-few-brokers",
			"It takes %s, because of %s, and there are %s. Add brokers, or change what they must carry.",
			words.Count(c.MinBrokers, "broker"), c.Binding.Title(), words.Number(c.Brokers))
	}
	p.warnOfCluster(&c, topics)
	return c
}

// fewestBrokers is the smallest count, of at least copies and even over the racks, that leaves
// enough after the failure.
func (in clusterInput) fewestBrokers(survivors, copies int) int {
	racks := max(1, in.racks)
	return racks * max(ceilDiv(survivors+in.failedBrokers, racks-in.failedRacks), ceilDiv(copies, racks))
}

// survivors assumes that the largest racks fail.
func (in clusterInput) survivors(brokers int) int {
	racks := max(1, in.racks)
	lost := in.failedRacks*(brokers/racks) + min(in.failedRacks, brokers%racks)
	return max(0, brokers-lost-in.failedBrokers)
}

func (in clusterInput) failure() string {
	switch {
	case in.failedRacks == 0:
		return words.Count(in.failedBrokers, "broker")
	case in.failedBrokers == 0:
		return words.Count(in.failedRacks, "rack")
	}
	return words.Count(in.failedRacks, "rack") + " and " + words.Count(in.failedBrokers, "broker")
}

func (p *planner) warnOfCluster(c *Cluster, topics []*sizing) {
	in, limits := p.cluster, targets[p.cluster.target]
	var missing, exposed []string
	for _, figure := range []struct {
		field    string
		capacity units.Bytes
	}{{"network", in.network}, {"disk_bandwidth", in.diskBandwidth}, {"disk_size", in.diskSize}} {
		if figure.capacity == 0 {
			missing = append(missing, p.spell(figure.field))
		}
	}
	if len(missing) > 0 {
		c.warn("brokers-not-sized", "To size the brokers fully, give %s.", listed(missing))
	}
	for _, t := range topics {
		if t.replicas <= in.failedBrokers+in.failedRacks*ceilDiv(t.replicas, max(1, in.racks)) {
			exposed = append(exposed, t.name)
		}
	}
	if len(exposed) > 0 {
		c.warn("too-few-replicas", "The loss of %s can take every replica of a partition of %s. Raise %s.",
			in.failure(), listed(exposed), p.spell("replicas"))
	}
	if limits.partitionsPerCluster > 0 && c.Partitions > limits.partitionsPerCluster {
		c.warn("cluster-partitions", "%s are more than the %s that a %s cluster is meant to hold.",
			words.Count(c.Partitions, "partition"), words.Number(limits.partitionsPerCluster), in.target)
	}
	if limits.segmentsPerBroker > 0 && c.Costs.Segments > limits.segmentsPerBroker {
		c.warn("segments",
			"Each broker holds %s, and Linux's default limits stop one near %s. "+
				"Raise vm.max_map_count, or add brokers.",
			words.Count(c.Costs.Segments, "segment"), words.Number(limits.segmentsPerBroker))
	}
}
