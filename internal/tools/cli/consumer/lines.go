package consumer

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/records"
	"github.com/partita-log/partita/internal/tools/schema"
)

// mostSchemaNotes keeps binary values, which may look like any number of ids, from filling standard error.
const mostSchemaNotes = 5

// lines collects records as text, and writes them to standard output.
type lines struct {
	format   Format
	registry *schema.Registry
	output   *render.Output

	text    []byte
	fetched records.Record
	notes   []string // that wait for the next flush
	noted   map[string]bool
}

func newLines(options Options, out *render.Output) *lines {
	return &lines{format: options.Format, registry: options.Registry, output: out, noted: map[string]bool{}}
}

func (l *lines) addFetched(ctx context.Context, record *kgo.Record, deliveryCount int16) {
	l.fetched.Set(record)
	l.add(ctx, &l.fetched, deliveryCount)
}

func (l *lines) add(ctx context.Context, record *records.Record, deliveryCount int16) {
	line := shown{Record: record, deliveryCount: deliveryCount}
	if l.format.Key || l.format.JSON {
		l.decode(ctx, "keys", record.Key, &line.key)
	}
	l.decode(ctx, "values", record.Value, &line.value)
	l.text = l.format.appendRecord(l.text, &line)
}

// decode makes a remark on what has a schema and is printed as it is stored.
func (l *lines) decode(ctx context.Context, what string, data []byte, into *schema.Decoded) {
	if !records.IsFramed(data) {
		return
	}
	// A run that is stopping must not print as undecodable what it could decode.
	*into = l.registry.Decode(context.WithoutCancel(ctx), data)
	switch {
	case len(l.noted) == mostSchemaNotes:
	case into.Err != nil:
		l.note(into.Err.Error(), "%s with %s are printed as they are stored: %v", what, into.Label(), into.Err)
	case l.registry == nil && into.ID != 0 && !into.Doubtful && !l.format.JSON && !l.noted[what]:
		l.note(what, "some %s begin with the id of %s; --schema-registry URL decodes them", what, into.Label())
	}
}

func (l *lines) note(about, format string, args ...any) {
	if !l.noted[about] {
		l.noted[about], l.notes = true, append(l.notes, fmt.Sprintf(format, args...))
	}
}

func (l *lines) flush() error {
	for _, note := range l.notes {
		l.output.Note("%s", note)
	}
	_, err := l.output.Stdout.Write(l.text)
	l.text, l.notes = l.text[:0], nil
	if errors.Is(err, syscall.EPIPE) {
		return errFinished
	}
	return render.WriteFailure(err)
}
