package plan

import "github.com/partita-log/partita/internal/tools/plan/units"

// Plan is the answer. Its JSON names are a promise to scripts. A nil pointer is a figure that the input does not give.
type Plan struct {
	// Feasible is false if a topic or the cluster has a problem.
	Feasible    bool         `json:"feasible"`
	Topics      []Topic      `json:"topics"`
	Cluster     Cluster      `json:"cluster"`
	Assumptions []Assumption `json:"assumptions"`
	Columns     []Column     `json:"columns"`
}

// Column says how a column of a sheet was read, or a key of a YAML file that is not a field's name.
type Column struct {
	Name string `json:"name"`
	// Field is nil for a column that the plan does not use. Meaning then says why.
	Field *string `json:"field"`
	// Unit is that of the numbers without one of their own.
	Unit    *string `json:"unit"`
	Meaning string  `json:"meaning"`
	// IsSetting marks an unused column that is a setting of Kafka's, which the plan's commands leave out.
	IsSetting bool `json:"-"`
}

// Assumption is a default that the plan rests on.
type Assumption struct {
	Field string `json:"field"`
	Value string `json:"value"`
	// Topics is empty for a field of the cluster.
	Topics []string `json:"topics"`
}

// Remarks are what a topic or the cluster has to say, in sentences.
type Remarks struct {
	// Problems make the plan infeasible.
	Problems []Remark `json:"problems"`
	Warnings []Remark `json:"warnings"`
	// Explanation is the arithmetic, step by step.
	Explanation []string `json:"explanation"`
}

// Remark has a stable id for scripts, and a message for people.
type Remark struct {
	ID      string `json:"id"`
	Message string `json:"message"`
}

// Keys says whether a topic's records have keys, and whether their order matters.
type Keys string

// The kinds of keys.
const (
	NoKeys    Keys = "none"
	Unordered Keys = "unordered"
	Ordered   Keys = "ordered"
)

// Action is what to do about a topic.
type Action string

// The actions. An Oversized topic is kept too: a plan shrinks only one that is pinned to a lower count.
const (
	Create    Action = "create"
	Grow      Action = "grow"
	Shrink    Action = "shrink"
	Keep      Action = "keep"
	Oversized Action = "oversized"
)

// Constraint is something that sets a floor under the partition count.
type Constraint string

// The constraints.
const (
	Unconstrained   Constraint = "none"
	ByProducer      Constraint = "producer"
	ByConsumer      Constraint = "consumer"
	ByCatchUp       Constraint = "catch_up"
	ByRecordLocks   Constraint = "record_locks"
	ByPartitionSize Constraint = "partition_size"
)

// Floor is the fewest partitions that one constraint allows.
type Floor struct {
	Constraint Constraint `json:"constraint"`
	Group      *string    `json:"group"`
	Partitions int        `json:"partitions"`
}

// Topic is the plan for one topic. Its consumer counts are those of the group that needs the most.
type Topic struct {
	Name          string `json:"name"`
	Action        Action `json:"action"`
	MinPartitions int    `json:"min_partitions"`
	MinConsumers  *int   `json:"min_consumers"`
	Partitions    int    `json:"partitions"`
	Consumers     *int   `json:"consumers"`
	// UnroundedConsumers is how many it takes with MinPartitions.
	UnroundedConsumers *int `json:"unrounded_consumers"`
	// EvenConsumers are the counts that divide Partitions.
	EvenConsumers []int `json:"even_consumer_counts"`

	Binding      Constraint `json:"binding_constraint"`
	BindingGroup *string    `json:"binding_group"`
	Floors       []Floor    `json:"floors"`
	// Rounding says in words what led from the floor to the count.
	Rounding string `json:"rounding"`
	// Headroom is the share by which the peak may rise before Partitions is below a floor.
	Headroom *float64 `json:"headroom"`
	Groups   []Group  `json:"groups"`

	Replicas          int  `json:"replication_factor"`
	CurrentPartitions *int `json:"current_partitions"`
	// The peak is that after growth and before compression.
	PeakBytesPerSecond   *float64 `json:"peak_bytes_per_second"`
	PeakRecordsPerSecond *float64 `json:"peak_records_per_second"`
	Keys                 Keys     `json:"keys"`
	// OrderRequired is true if the input said so. Keys may be Ordered merely by assumption.
	OrderRequired bool    `json:"order_required"`
	Partitioner   *string `json:"partitioner"`
	Join          *string `json:"join"`

	// RetainedBytes is one copy of the data, and LocalBytes the most of it that is on the brokers' disks.
	// StorageBytes is all replicas of that, with what retention has yet to delete.
	RetainedBytes *units.Bytes `json:"retained_bytes"`
	LocalBytes    *units.Bytes `json:"local_bytes"`
	StorageBytes  *units.Bytes `json:"storage_bytes"`
	// ProducerBufferBytes is one batch for each partition, at the Java client's default size.
	ProducerBufferBytes units.Bytes `json:"producer_buffer_bytes"`
	// ConsumerBufferBytes is one fetch for each partition, at that client's default size, over a whole group.
	ConsumerBufferBytes units.Bytes `json:"consumer_buffer_bytes"`

	Resize *Resize `json:"resize"`
	// Command creates, resizes or copies the topic. There is none for a topic that is kept or has a problem.
	Command *string `json:"command"`
	// SettingFlags give a new topic the settings of the input.
	SettingFlags []string `json:"-"`
	Remarks
}

// GroupType is how a group shares a topic.
type GroupType string

// The types of group. The members of a ShareGroup share partitions, so only its records in flight set a floor.
const (
	ConsumerGroup GroupType = "consumer"
	StreamsGroup  GroupType = "streams"
	ShareGroup    GroupType = "share"
)

// Group is the plan for one consumer group of a topic.
type Group struct {
	Name         *string   `json:"name"`
	Type         GroupType `json:"type"`
	MinConsumers *int      `json:"min_consumers"`
	Consumers    *int      `json:"consumers"`
	// PartitionsEach is what the busiest member holds, and Utilization its load at the peak.
	PartitionsEach *int     `json:"partitions_per_consumer"`
	Utilization    *float64 `json:"utilization"`
	Pods           *int     `json:"pods"`
	// MaxPollRecords is the most that a member of a share group should take at once.
	MaxPollRecords *int `json:"max_poll_records"`
}

// Cluster is the plan for the brokers.
type Cluster struct {
	Target Target `json:"target"`
	// MinBrokers is the fewest that fit. Brokers is the count that was given, or else that.
	MinBrokers int          `json:"min_brokers"`
	Brokers    int          `json:"brokers"`
	Binding    ResourceName `json:"binding_resource"`
	// Survivors are the brokers left after the stated failure.
	Survivors int        `json:"surviving_brokers"`
	Resources []Resource `json:"resources"`
	// Partitions and Replicas include the internal topics.
	Partitions int   `json:"partitions"`
	Replicas   int   `json:"replicas"`
	Costs      Costs `json:"costs"`
	// Bucket is nil for a cluster without one.
	Bucket *Bucket `json:"bucket"`
	Remarks
}

// Bucket is what tiered storage and the backup ask of the object store.
type Bucket struct {
	Bytes *units.Bytes `json:"bytes"`
	// The requests are those of Partita's uploads, in 30 days. Kafka's depend on its plug-in.
	PutsPerMonth *int `json:"puts_per_month"`
	GetsPerMonth *int `json:"gets_per_month"`
}

// ResourceName is something that brokers run out of.
type ResourceName string

// The resources. Replication binds when the others would fit on fewer brokers than a partition has replicas.
const (
	NetworkIn     ResourceName = "network_in"
	NetworkOut    ResourceName = "network_out"
	DiskBandwidth ResourceName = "disk_bandwidth"
	Storage       ResourceName = "storage"
	ReplicaCount  ResourceName = "replicas"
	Replication   ResourceName = "replication_factor"
	Failure       ResourceName = "failure"
)

// Resource is the whole cluster's demand for one thing: in bytes a second, bytes or replicas.
type Resource struct {
	Name      ResourceName `json:"name"`
	Demand    float64      `json:"demand"`
	PerBroker *float64     `json:"capacity_per_broker"`
	// Utilization is that of the survivors.
	Utilization *float64 `json:"utilization"`
}

// Costs are what the partitions cost each broker of the target.
type Costs struct {
	Segments   int          `json:"segments_per_broker"`
	OpenFiles  int          `json:"open_files_per_broker"`
	MemoryMaps int          `json:"memory_maps_per_broker"`
	Memory     *units.Bytes `json:"memory_bytes_per_broker"`
	// Outage is how long the partitions that a broker led take no writes after its machine fails.
	// It is nil if no other can take over.
	Outage           *units.Seconds `json:"outage_seconds"`
	ControllerOutage *units.Seconds `json:"controller_outage_seconds"`
}
