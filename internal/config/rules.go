package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// rule narrows a setting's type. The zero rule allows every value of the type.
type rule struct {
	text   string // completes "it must be", in errors and in the manual
	allows func(canonical string) bool
}

func atLeast(low int64) rule {
	return rule{fmt.Sprintf("at least %d", low), func(v string) bool { return number(v) >= low }}
}

func between(low, high int64) rule {
	return rule{
		fmt.Sprintf("from %d to %d", low, high), func(v string) bool { return number(v) >= low && number(v) <= high },
	}
}

func oneOf(choices ...string) rule {
	return rule{"one of " + strings.Join(choices, ", "), func(v string) bool { return slices.Contains(choices, v) }}
}

// inAnyCase lets the lower-case choices of a rule be written in capitals too.
func inAnyCase(r rule) rule {
	return rule{r.text, func(v string) bool { return r.allows(strings.ToLower(v)) }}
}

func anyOf(choices ...string) rule {
	return rule{"any of " + strings.Join(choices, ", "), func(v string) bool {
		return !slices.ContainsFunc(items(v), func(item string) bool { return !slices.Contains(choices, item) })
	}}
}

var (
	ratio = rule{"from 0 to 1", func(v string) bool { return fraction(v) >= 0 && fraction(v) <= 1 }}

	// A broker-wide retention of zero would delete every record of every topic.
	positiveOrUnlimited = rule{"at least 1, or -1 for no limit", func(v string) bool { return v != "0" }}

	gzipLevel = rule{"from 1 to 9, or -1", func(v string) bool { return v == "-1" || number(v) >= 1 && number(v) <= 9 }}

	replicaList = rule{
		"* or items of the form PARTITION:NODE", regexp.MustCompile(`^(\*|(\d+:\d+)?(,(\d+:\d+)?)*)$`).MatchString,
	}

	addressOrNone = rule{"HOST:PORT", func(v string) bool {
		_, err := parseAddress(v)
		return err == nil || v == ""
	}}

	addressOrOff = rule{"HOST:PORT or off", func(v string) bool {
		_, err := parseAddress(v)
		return err == nil || v == "off"
	}}
)
