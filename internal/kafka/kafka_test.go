package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestUUIDHasOneText(t *testing.T) {
	for range 1000 {
		id := NewUUID()
		if parsed, err := ParseUUID(id.String()); err != nil || parsed != id || id.IsZero() || id.String()[0] == '-' {
			t.Fatalf("%s was read as %s: %v", id, parsed, err)
		}
	}
	stem := strings.Repeat("A", 21)
	for _, text := range []string{"", stem, stem + "B", stem + "AA", stem + "A==", stem + "A\n", "/" + stem} {
		if id, err := ParseUUID(text); err == nil {
			t.Errorf("%q was read as %s", text, id)
		}
	}
}

func TestCode(t *testing.T) {
	for err, want := range map[error]int16{
		nil:                0,
		kerr.InvalidRecord: kerr.InvalidRecord.Code,
		fmt.Errorf("wrapped: %w", Errorf(kerr.InvalidConfig, "why")): kerr.InvalidConfig.Code,
		context.Canceled:         kerr.RequestTimedOut.Code,
		context.DeadlineExceeded: kerr.RequestTimedOut.Code,
		errors.New("other"):      kerr.UnknownServerError.Code,
	} {
		if got := Code(err); got != want {
			t.Errorf("Code(%v) = %d, want %d", err, got, want)
		}
	}
}

func TestMessageIsCutBetweenCharacters(t *testing.T) {
	if got := Message(nil); got != nil {
		t.Errorf("no error has the message %q", *got)
	}
	if got := *Message(Errorf(kerr.InvalidConfig, "%d is too low", 1)); got != "1 is too low" {
		t.Errorf("got %q", got)
	}
	got := *Message(errors.New(strings.Repeat("€", maxMessageBytes)))
	if !utf8.ValidString(got) || len(got) > maxMessageBytes+len("...") || !strings.HasSuffix(got, "€...") {
		t.Errorf("got %d bytes that end in %q", len(got), got[len(got)-8:])
	}
}
