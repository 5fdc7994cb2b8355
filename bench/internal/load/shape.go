// Package load is a Kafka client light enough to share two cores with the broker
// that it measures.
//
// A Producer encodes its requests once and sends them over and over, so its cost is
// little more than the system calls. A Consumer walks batch headers in a buffer that
// it reuses, and in an untimed pass compares every byte with what was acknowledged.
// Neither looks for leaders: each connection must be given the one for its partitions. A Sweep follows leaders
// around a cluster, to time a failover.
package load

// Topic is a topic that exists. A Consumer expects it to hold only what its Producer wrote.
type Topic struct {
	ID [16]byte
}

// Shape describes produce traffic.
//
// The partitions are divided into groups of PerRequest, and a request carries one batch
// for each partition of a group. The connections take the groups in turn.
type Shape struct {
	Partitions  int // a multiple of PerRequest
	PerRequest  int
	PerBatch    int // records
	RecordBytes int // of the value; records have no key
	Connections int
	InFlight    int  // requests on each connection
	Zstd        bool // compresses batches, whose values are then hexadecimal digits, which halve
}

// requestBytes counts values only, as every throughput figure does.
func (s Shape) requestBytes() int64 {
	return int64(s.PerRequest) * int64(s.PerBatch) * int64(s.RecordBytes)
}

// Writer returns a connection that writes to a partition.
// It is the only one if the connections divide the groups evenly.
func (s Shape) Writer(partition int) int { return partition / s.PerRequest % s.Connections }

// route lists the groups that a connection writes to, in order, up to where they repeat.
func (s Shape) route(connection int) []int {
	groups := s.Partitions / s.PerRequest
	route := []int{connection % groups}
	for {
		next := (route[len(route)-1] + s.Connections) % groups
		if next == route[0] {
			return route
		}
		route = append(route, next)
	}
}

// variants is how many different batches a connection cycles through on each partition.
// There are more than can be in flight to it, so a broker that reorders those is caught.
func (s Shape) variants(route []int) int { return (s.InFlight+len(route)-1)/len(route) + 2 }
