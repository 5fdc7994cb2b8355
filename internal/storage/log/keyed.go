package log

// Keyed reports whether any record has ever had a key.
func (l *Log) Keyed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keyed
}
