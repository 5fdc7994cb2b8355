package client

import (
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

// Use is something that a command does, and that some properties are about.
type Use int

// The uses. A command names those that are exported, and its settings imply the others.
const (
	connecting Use = iota
	encrypting
	loggingIn
	Producing
	Placing // choosing the partitions of records
	Consuming
	grouping
	decoding
)

// unusable is a setter's error for a value that Java or librdkafka takes, and that no command can honour.
type unusable struct{ error }

func cannot(format string, args ...any) error { return unusable{fmt.Errorf(format, args...)} }

// objection stops the commands that would use a property, and no others.
type objection struct {
	use   Use
	flags string
	cause string // starts with the property's name
}

// Objection says why a command with these uses cannot follow the file, or is nil.
// Given reports whether the user has set a flag or its variable, which may take a property's place.
func (s Settings) Objection(given func(flag string) bool, uses ...Use) error {
	consumes := slices.Contains(uses, Consuming)
	implied := map[Use]bool{
		connecting: true, encrypting: s.Security.TLS, loggingIn: s.Security.SASL,
		grouping: consumes && (s.Consumer.Group != "" || given("group")),
		decoding: consumes && s.Registry.URL != "",
	}
	for _, o := range s.objections {
		if (implied[o.use] || slices.Contains(uses, o.use)) && !slices.ContainsFunc(strings.Fields(o.flags), given) {
			return render.Invalid("in %q, %s", s.file, o.cause)
		}
	}
	return nil
}
