package store

// worker is a background job that visits the logs that have changed since it last looked.
type worker int

const (
	forRetention worker = iota
	forLogCleaner
	forCheckpoint
	workers

	// cleanupTasks are the workers that also keep a schedule.
	cleanupTasks = forCheckpoint
)

// workerSet has a bit for each worker.
type workerSet uint32

const (
	forAll     workerSet = 1<<workers - 1
	forCleanup workerSet = 1<<cleanupTasks - 1
)

// mark follows a change. For a busy log it is one atomic load.
func (l *Log) mark(set workerSet) {
	if workerSet(l.marks.Load())&set == set {
		return
	}
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh := set &^ workerSet(l.marks.Or(uint32(set)))
	for w := range workers {
		if fresh&(1<<w) != 0 {
			s.marked[w] = append(s.marked[w], l)
		}
	}
}

// takeMarked returns the logs that a worker must look at. Any change from now on marks them again.
func (s *Store) takeMarked(w worker) []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	logs := s.marked[w]
	s.marked[w] = nil
	for _, l := range logs {
		l.marks.And(^uint32(1 << w))
	}
	return logs
}
