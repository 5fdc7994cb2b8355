package kafka

// LogRange is the offsets that consumers may read in a partition.
type LogRange struct {
	Start         Offset // the log start offset
	HighWatermark Offset
}

// UnknownRange is that of a partition that has no leader, or whose leader has not answered.
var UnknownRange = LogRange{NoOffset, NoOffset}

// Known reports whether both ends are.
func (r LogRange) Known() bool { return r.Start >= 0 && r.HighWatermark >= 0 }

// Lag is the records that a group has yet to read and still can, in one partition or summed over several.
// This is the only definition: the metrics, the commands, the console and the doctor all go by it.
//
// A group's lag covers every partition of each topic on which it has a commit, or that a member subscribes to or
// is assigned. A partition that a growth withholds counts like any other, since its records wait all the same.
// It counts offsets, so it includes transaction markers and what compaction has removed.
//
// The zero value is the lag of no partitions.
type Lag struct {
	// AtLeast sums the partitions whose lag is known. Show it only as a lower bound, and otherwise use Records.
	AtLeast int64
	// Unknown counts the others.
	Unknown int
}

// UnknownLag is that of one partition whose range or commit could not be read.
var UnknownLag = Lag{Unknown: 1}

// LagOf returns a group's lag in one partition. The commit is negative if the group has none.
//
//   - Without a commit, all that the log holds waits. Only the consumer knows its auto.offset.reset.
//   - With a commit below the log's start, what was deleted does not count.
//   - With a commit past the end, nothing waits. A client may commit any number.
//   - The end is the high watermark, as in Kafka's tools. An open transaction only delays the records after it.
func LagOf(commit Offset, log LogRange) Lag {
	if !log.Known() {
		return UnknownLag
	}
	next := max(commit, log.Start)
	return Lag{AtLeast: int64(max(log.HighWatermark-next, 0))}
}

// Plus sums two lags.
func (l Lag) Plus(other Lag) Lag {
	return Lag{l.AtLeast + other.AtLeast, l.Unknown + other.Unknown}
}

// Records returns the lag, if that of every partition is known.
func (l Lag) Records() (records int64, known bool) {
	if l.Unknown > 0 {
		return 0, false
	}
	return l.AtLeast, true
}
