package store

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// A leader's start offset erases the records below it in the bucket. So a repair never raises a start past records
// that the bucket may have, however little of them the files tell.

// chooseStart is for a log whose rows are lost, and which has yet to be given a past.
func (r *rebuilding) chooseStart() {
	if r.copies == nil {
		r.skipLeadingGap(noLimit)
		return
	}
	switch known := r.copies(r.ID); {
	case known.Tiered && known.Head != nil:
		r.adopt(*known.Head)
	case known.Tiered && len(r.pieces) > 0:
		// Files outlast the records that a log has let go of, so any gap may be one that only the bucket fills.
		first := len(r.pieces) - 1
		for first > 0 && r.pieces[first-1].End == r.pieces[first].Base {
			first--
		}
		r.adopt(log.ArchiveHead{End: r.pieces[first].Base})
	case known.Head != nil:
		r.skipLeadingGap(known.Head.Start)
	}
}

// skipLeadingGap moves the start towards the first batch that a file has, but not past an offset.
func (r *rebuilding) skipLeadingGap(limit kafka.Offset) {
	if len(r.pieces) == 0 {
		return
	}
	if start := min(r.pieces[0].Base, limit); r.Start < start {
		r.Gaps = append(r.Gaps, OffsetRange{r.Start, start})
		r.Start = start
	}
}

// adopt makes the log one that has offloaded an archive, and keeps the pieces that follow that.
func (r *rebuilding) adopt(head log.ArchiveHead) {
	head.RaiseStart(r.Start)
	r.archived, r.past, r.aborts, r.limit = &head, head.Past(), nil, noLimit
	r.Start, r.End, r.written = head.Start, head.End, head.End
	r.pieces = slices.DeleteFunc(r.pieces, func(p piece) bool { return p.End <= head.End })
	if len(r.pieces) > 0 {
		r.pieces[0].Base = max(r.pieces[0].Base, head.End)
	}
}
