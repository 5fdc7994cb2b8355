package render

import (
	"errors"
	"fmt"
)

// ExitStatus is a command's exit status.
type ExitStatus int

// The exit statuses. Their numbers are a promise to scripts.
const (
	ExitOK          ExitStatus = 0
	ExitFailed      ExitStatus = 1
	ExitBadInput    ExitStatus = 2
	ExitUnreachable ExitStatus = 3
	ExitIncomplete  ExitStatus = 4
)

type statusError struct {
	error
	status ExitStatus
}

func (e *statusError) Unwrap() error { return e.error }

// Errorf builds an error that ends the command with the given status.
func Errorf(status ExitStatus, format string, args ...any) error {
	return &statusError{error: fmt.Errorf(format, args...), status: status}
}

// Invalid builds an error about a flag, an argument or the input.
func Invalid(format string, args ...any) error { return Errorf(ExitBadInput, format, args...) }

// ExitStatusOf returns the outermost status in err, or ExitFailed if it has none.
func ExitStatusOf(err error) ExitStatus {
	if err == nil {
		return ExitOK
	}
	if known, ok := errors.AsType[*statusError](err); ok {
		return known.status
	}
	return ExitFailed
}

// Cause strips the layers that libraries wrap around an error, such as
// "open x: " around "permission denied", for a sentence that says those parts itself.
func Cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
