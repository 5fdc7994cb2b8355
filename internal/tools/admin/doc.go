// Package admin reads a cluster for the commands, the console, the doctor and the planner. It speaks only Kafka's
// protocol and imports no part of the broker, so it serves any Kafka cluster.
//
// A Snapshot is the model: brokers, topics, offsets, and groups with their commits and lag. Collect fills all of
// one, and a Reader only the parts that its caller asks for. Nodes and DescribeQuorum add the nodes that are down and
// their roles. own.go has the requests that only Partita serves, on growths and holds.
//
// Reading changes nothing: it never joins a group, commits or creates a topic, and asks for a coordinator only of
// groups that exist. Only Metadata is required. Any other request may be hidden, denied or left unanswered. That
// becomes a Gap, and what it would have told is nil or marked as unknown, never zero.
//
// A new type of group is taught in read_groups.go, which reads what group.go models.
package admin
