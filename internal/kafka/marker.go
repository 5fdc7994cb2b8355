package kafka

// Marker ends a producer's transaction in one partition.
type Marker struct {
	Producer      ProducerID
	ProducerEpoch ProducerEpoch
	// CoordinatorEpoch is the leader epoch of the partition of __transaction_state that decided.
	CoordinatorEpoch Epoch
	Commit           bool
	// Bumped means that ProducerEpoch is above that of the transaction's records, as in the second
	// generation of the protocol (KIP-890). A late copy then cannot end the next transaction. It is not stored.
	Bumped bool
}
