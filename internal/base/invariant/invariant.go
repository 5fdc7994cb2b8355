// Package invariant lets code check what it believes to be impossible, in tests and simulations.
//
//	if invariant.Enabled && highWatermark > logEnd {
//		invariant.Violated("the high watermark %d is past the log's end %d", highWatermark, logEnd)
//	}
//
// A check is about the broker's own state, never about input: that earns an error. A released program skips the checks,
// at the cost of one load and branch each.
package invariant

import (
	"fmt"
	"testing"
)

// Enabled is true in every test binary, and in the brokers that tests build and run as processes.
var Enabled = testing.Testing() || forced != ""

// forced is set by the linker's -X flag.
var forced string

// Violated ends the program, which must not go on from a state that cannot be.
func Violated(format string, args ...any) {
	panic("invariant violated: " + fmt.Sprintf(format, args...))
}
