package store

import (
	"container/heap"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// scheduled is a log's entry in one schedule.
type scheduled struct {
	due   kafka.Timestamp
	place int // its index in the heap plus one, so that zero means absent
}

// schedule orders logs by when one cleanup task is next due.
type schedule struct {
	task worker
	logs []*Log
}

// set enters, moves or, for log.Never, removes a log.
func (s *schedule) set(l *Log, due kafka.Timestamp) {
	entry := &l.schedule[s.task]
	entry.due = due
	switch present := entry.place > 0; {
	case present && due == log.Never:
		heap.Remove(s, entry.place-1)
	case present:
		heap.Fix(s, entry.place-1)
	case due != log.Never:
		heap.Push(s, l)
	}
}

// takeDue removes and returns the logs that are due, the most overdue first.
func (s *schedule) takeDue(now kafka.Timestamp) []*Log {
	var due []*Log
	for len(s.logs) > 0 && s.entry(0).due <= now {
		due = append(due, heap.Pop(s).(*Log))
	}
	return due
}

func (s *schedule) entry(i int) *scheduled { return &s.logs[i].schedule[s.task] }

func (s *schedule) Len() int           { return len(s.logs) }
func (s *schedule) Less(i, j int) bool { return s.entry(i).due < s.entry(j).due }

func (s *schedule) Swap(i, j int) {
	s.logs[i], s.logs[j] = s.logs[j], s.logs[i]
	s.entry(i).place, s.entry(j).place = i+1, j+1
}

func (s *schedule) Push(l any) {
	s.logs = append(s.logs, l.(*Log))
	s.entry(len(s.logs) - 1).place = len(s.logs)
}

func (s *schedule) Pop() any {
	last := len(s.logs) - 1
	l := s.logs[last]
	s.entry(last).place, s.logs[last], s.logs = 0, nil, s.logs[:last]
	return l
}
