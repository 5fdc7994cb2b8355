// Package simulation holds only tests. They run clusters of whole nodes on a
// simulated clock, network and disks, through faults that a seed chooses, and
// check the promises of replication after every step.
//
// In a third of the seeds, transactional producers and read_committed consumers use
// the client port too. A committed transaction must be read whole and once, an aborted
// one never, and one of unknown outcome whole or never. None may stay open in the end.
//
// Five seeds in twelve fold and split a topic again and again, under transactions or under idempotent producers that
// lose acknowledgements. Each record must be stored once, and where the gates have it read after the one sent before.
//
// Half of the seeds have a bucket, which fails too, and a local retention of a second. Its extents must have every
// committed record once, every object that is named must exist, and a root must have all from before its time. In the
// end each replica must know the producers, epochs and aborts of its leader, and deleted records must be nowhere.
//
//	go test ./internal/node/simulation                          # the first few seeds
//	go test ./internal/node/simulation -seed 100 -seeds 2000 -timeout 0
//	go test ./internal/node/simulation -seeds 2000 -transactional -timeout 0
//	go test ./internal/node/simulation -seeds 2000 -resizing -timeout 0
//	go test ./internal/node/simulation -seeds 2000 -tiering -timeout 0
//	go test ./internal/node/simulation -seed 117 -cpu 1 -count 20 -failfast -events 1000
//	go test ./internal/node/simulation -run Rules -rules directed
//	go test ./internal/node/simulation -run Rules -rules simulated -timeout 0
//
// A seed fixes the cluster, its settings, and the time and kind of every fault.
// It does not fix the order in which goroutines run, and a fault that aims at a
// leader hits whichever node leads. So a seed that failed may need several runs
// to fail again, fewer with -cpu 1, and a failure prints the events that led to it.
//
// Disks take no simulated time, because the clock cannot move while a goroutine
// waits for a mutex. They fail at any write, but are never slow.
//
// TestRules shows that the tests can fail. It takes each rule of replication and of
// transactions out of a copy of the source, and requires a failure.
package simulation
