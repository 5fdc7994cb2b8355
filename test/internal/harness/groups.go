package harness

// BriskConsumerGroups shortens each step of a rebalance under group.protocol=consumer, whose pace the broker sets.
var BriskConsumerGroups = Settings{
	"group.consumer.heartbeat.interval.ms":     "200",
	"group.consumer.min.heartbeat.interval.ms": "200", // for Kafka as the subject
	"group.consumer.assignment.interval.ms":    "0",
}
