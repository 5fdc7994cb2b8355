package controller

import (
	"context"
	"log/slog"
)

// maxNotes keeps a decision about thousands of partitions from flooding the log.
const maxNotes = 100

// note is a line for the log, written only if the decision commits.
type note struct {
	level      slog.Level
	message    string
	attributes []slog.Attr
	more       int // the later notes, which were not kept
}

func (d *decision) note(level slog.Level, message string, attributes ...slog.Attr) {
	if len(d.notes) > maxNotes {
		d.notes[maxNotes].more++
		return
	}
	d.notes = append(d.notes, note{level: level, message: message, attributes: attributes})
}

func logNotes(ctx context.Context, logger *slog.Logger, notes []note) {
	for i, n := range notes {
		if i == maxNotes {
			logger.LogAttrs(ctx, n.level, n.message, slog.Int("more", 1+n.more))
			return
		}
		logger.LogAttrs(ctx, n.level, n.message, n.attributes...)
	}
}
