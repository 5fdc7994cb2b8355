package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Error is a refusal that a client should see: one of Kafka's codes, and a
// sentence that names the cause. errors.Is matches it against the kerr value.
type Error struct {
	Code    *kerr.Error
	Message string
}

// Errorf builds an *Error.
func Errorf(code *kerr.Error, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Code }

// Code returns the protocol's error code for err, which is 0 for nil. An
// abandoned wait is a timeout, since its outcome is unknown.
func Code(err error) int16 {
	if err == nil {
		return 0
	}
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return known.Code
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return kerr.RequestTimedOut.Code
	}
	return kerr.UnknownServerError.Code
}

// maxMessageBytes keeps a message that quotes a client's text well inside a protocol string.
const maxMessageBytes = 4096

// Message returns the text for a reply's nullable error message, which is nil for nil.
func Message(err error) *string {
	if err == nil {
		return nil
	}
	text := err.Error()
	if len(text) > maxMessageBytes {
		text = strings.ToValidUTF8(text[:maxMessageBytes], "") + "..."
	}
	return &text
}
