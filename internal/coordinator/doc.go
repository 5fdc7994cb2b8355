// Package coordinator is the runtime that the group and transaction coordinators share, like CoordinatorRuntime in
// Kafka.
//
// A coordinator keeps its state in an internal topic. A key belongs to one partition of it, and that partition's
// leader serves the key. A [Runtime] follows the metadata, and keeps a [Driver] for each partition that this node
// leads. The driver loads a [Shard], which is the coordinator's own state for that partition, and runs operations
// on it one at a time. A driver lasts for one leader epoch, and is never used again.
//
// # Replies wait for the log
//
// An operation appends under the driver's lock, and changes the shard at once. Its caller then lets go of the lock
// and waits until the log is committed up to the last append, whoever made that. So requests share their syncs, and
// no reply, not even to a read, rests on a record that a crash could take back. Nothing is ever rolled back: the log
// loses records only with a change of leader epoch, and that discards the shard.
//
// # Locks
//
// Runtime.mu orders Apply and Close, and never waits for a driver. Driver.mu guards a shard. It is held across an
// append, so it comes before every lock of package replica, but never across the wait for a commit. Nothing holds the
// locks of two drivers.
package coordinator
