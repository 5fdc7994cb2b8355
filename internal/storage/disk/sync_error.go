package disk

// SyncError is a failed sync. What the disk holds is then unknown, and a second sync may succeed without having
// written it, so it must not be tried again, even if IsFull holds too.
type SyncError struct{ Cause error }

func (e *SyncError) Error() string { return "the disk failed a sync: " + e.Cause.Error() }

func (e *SyncError) Unwrap() error { return e.Cause }
