package consumer

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/records"
)

// conclude says what a search has read and what it has not, and returns the error for its exit status.
func (r *searcher) conclude(result *records.Result) error {
	failure := r.firstFailure(result)
	unfinished := len(result.Rest()) > 0
	switch {
	case !r.accounts():
		if failure == nil && r.UntilEnd && result.Cut == records.NotCut && result.FellShort() {
			r.noteCaveats(result)
		}
		return failure
	case failure != nil && result.Bytes == 0 && !slices.ContainsFunc(result.Parts, isSound):
		return failure
	}
	r.out.Note("%s", result.Summary())
	if r.UntilEnd || unfinished { // else afterPass has
		r.noteCaveats(result)
	}
	if failure != nil {
		r.out.Note("%v", failure)
	}
	if result.Matches == 0 && len(r.Query.Keys) == 1 {
		r.hintAtEncoding(string(r.Query.Keys[0]))
	}
	resume := "to go on, run it again with --resume " + words.Shell(result.Rest().String()) + r.fixedTimes()
	switch {
	case result.Cut == records.CutMatches && failure == nil:
		r.out.Note("%s", resume) // it has done what was asked
	case unfinished:
		return render.Errorf(render.ExitIncomplete, "the search is incomplete; %s", resume)
	case result.FellShort():
		return render.Errorf(render.ExitIncomplete, "the search is incomplete")
	}
	return nil
}

// fixedTimes keeps an age such as 15m from meaning a later time when the search is resumed.
func (r *searcher) fixedTimes() (flags string) {
	if r.From.Kind == position.AtTime && r.Query.Selects() {
		flags += fmt.Sprintf(" --from @%d", r.From.Time.UnixMilli())
	}
	if to := r.Query.To; to != nil && to.Kind == position.AtTime {
		flags += fmt.Sprintf(" --to @%d", to.Time.UnixMilli())
	}
	return flags
}

func isSound(p records.Part) bool { return p.Err == nil }

func (r *searcher) noteCaveats(result *records.Result) {
	for _, caveat := range result.Caveats() {
		r.out.Note("%s", caveat)
	}
	if result.Skipped() {
		r.out.Note("--all-partitions reads those too, in case some producer chose partitions in another way")
	}
	if result.Undecoded.Records > 0 && r.Registry == nil {
		r.out.Note("name the registry with --schema-registry URL")
	}
}

// firstFailure words why the first partition that could not be read could not. It is nil if there is none.
func (r *searcher) firstFailure(result *records.Result) error {
	for _, p := range result.Parts {
		action := fmt.Sprintf("read topic %q, partition %d", p.Topic, p.Partition)
		_, refused := errors.AsType[*kerr.Error](p.Err)
		switch {
		case p.Err == nil:
		case errors.Is(p.Err, records.ErrDeleted):
			return fmt.Errorf("topic %q %w while it was being read", p.Topic, errDeleted)
		case errors.Is(p.Err, records.ErrWithheld):
			return fmt.Errorf("cannot %s: %w; %s says why; run this again later, or raise --timeout",
				action, p.Err, render.Command("topic describe", p.Topic))
		case errors.Is(p.Err, records.ErrLoading):
			return fmt.Errorf("cannot %s: %w; `partita cluster status` shows the bucket; raise --timeout if it is slow",
				action, p.Err)
		case refused || client.IsOutage(p.Err):
			return r.conn.Explain(action, p.Err)
		default:
			return fmt.Errorf("cannot %s: %w", action, p.Err)
		}
	}
	return nil
}

// hintAtEncoding speaks up if a key that was not found reads as the spelling of a binary one.
func (r *searcher) hintAtEncoding(key string) {
	isBinary := func(data []byte, err error) bool {
		return err == nil && (!utf8.Valid(data) || slices.Contains(data, 0))
	}
	if isBinary(hex.DecodeString(key)) {
		r.out.Note("if the key is binary, as the console shows it, add --key-encoding hex")
	} else if isBinary(base64.StdEncoding.DecodeString(key)) && strings.ContainsAny(key, "A=+/") { // many words decode
		r.out.Note("if the key is binary, as --json shows it, add --key-encoding base64")
	}
}
