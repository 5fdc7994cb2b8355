// Package fail gives errors the exit status that scripts depend on.
package fail

import (
	"errors"
	"fmt"
)

// Status is a command's exit status.
type Status int

// The exit statuses. Their numbers are a promise to scripts.
const (
	OK          Status = 0
	Failed      Status = 1
	BadInput    Status = 2
	Unreachable Status = 3
	Incomplete  Status = 4
)

type statusError struct {
	error
	status Status
}

func (e *statusError) Unwrap() error { return e.error }

// Errorf builds an error that ends the command with the given status.
func Errorf(status Status, format string, args ...any) error {
	return &statusError{error: fmt.Errorf(format, args...), status: status}
}

// Input builds an error about a flag, an argument or the input.
func Input(format string, args ...any) error { return Errorf(BadInput, format, args...) }

// StatusOf returns the outermost status in err, or Failed if it has none.
func StatusOf(err error) Status {
	if err == nil {
		return OK
	}
	if known, ok := errors.AsType[*statusError](err); ok {
		return known.status
	}
	return Failed
}

// Cause strips the layers that libraries wrap around an error, such as
// "open x: " around "permission denied", for a sentence that says those parts itself.
func Cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
