package store

// RetentionGuard has a say in when retention runs. Its methods must not block.
type RetentionGuard interface {
	// MayExpire is asked when a log has records to delete. If it says no, it is asked again at the next check.
	MayExpire(ReplicaID) bool
	// Trimmed follows retention's work on a log.
	Trimmed(ReplicaID)
}

// GuardRetention must come before Maintain.
func (s *Store) GuardRetention(guard RetentionGuard) { s.guard = guard }
