package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

// maxNameBytes is well above any usable name, and within what the protocol can carry.
const maxNameBytes = 16000

// names requires at least one name of a topic or group.
func names(noun string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("the name of a %s is missing", noun)
		}
		for _, name := range args {
			if name == "" || len(name) > maxNameBytes {
				return fmt.Errorf("the name of a %s cannot be %d bytes long", noun, len(name))
			}
		}
		return nil
	}
}

// oneName requires exactly one name of a topic or group.
func oneName(noun string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) > 1 {
			return noArgs(command, args[1:])
		}
		return names(noun)(command, args)
	}
}

func noArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	return nil
}

// atMostOne refuses two of the flags together.
func atMostOne(command *cobra.Command, flags ...string) error {
	given := slices.DeleteFunc(slices.Clone(flags), func(name string) bool { return !command.Flags().Changed(name) })
	if len(given) > 1 {
		return render.Invalid("--%s and --%s cannot be combined; choose one", given[0], given[1])
	}
	return nil
}

// choose returns what a flag's value stands for.
func choose[T any](flag, value string, choices map[string]T) (T, error) {
	chosen, ok := choices[strings.ToLower(value)]
	if !ok {
		return chosen, render.Invalid("--%s does not take %q; choose from %s",
			flag, value, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
	return chosen, nil
}

type pair struct{ key, value string }

// parsePairs reads the values of a repeated KEY=VALUE flag. A value may hold commas and equals signs.
func parsePairs(flag string, texts []string) ([]pair, error) {
	pairs := make([]pair, len(texts))
	for i, text := range texts {
		key, value, ok := strings.Cut(text, "=")
		key = strings.TrimSpace(key)
		if !ok || key == "" {
			return nil, render.Invalid("--%s takes KEY=VALUE, not %q", flag, text)
		}
		pairs[i] = pair{key, value}
	}
	return pairs, nil
}

// maxPartitionList bounds what a range may expand to.
const maxPartitionList = 1 << 20

// parsePartitions reads a list such as 0,3-5, and returns it sorted and without repeats.
func parsePartitions(list string) ([]int32, error) {
	var partitions []int32
	for item := range strings.SplitSeq(list, ",") {
		low, high, isRange := strings.Cut(strings.TrimSpace(item), "-")
		if !isRange {
			high = low
		}
		first, firstErr := strconv.ParseUint(low, 10, 31)
		last, lastErr := strconv.ParseUint(high, 10, 31)
		if firstErr != nil || lastErr != nil || last < first || uint64(len(partitions))+last-first >= maxPartitionList {
			return nil, render.Invalid("%q is not a list of partitions; write it like 0 or 0,3-5", list)
		}
		for partition := first; partition <= last; partition++ {
			partitions = append(partitions, int32(partition))
		}
	}
	slices.Sort(partitions)
	return slices.Compact(partitions), nil
}

// separator lets \t stand for a tab, which is awkward to type in a shell.
func separator(text string) string { return strings.ReplaceAll(text, `\t`, "\t") }

// errorList holds the errors of a command that went on after the first. Each gets its own line.
type errorList []error

func (l errorList) Error() string   { return errors.Join(l...).Error() }
func (l errorList) Unwrap() []error { return l }

func (l errorList) orNil() error {
	if len(l) == 0 {
		return nil
	}
	return l
}

// flagOrFile returns a flag's value, or else what the properties file says, or else the flag's default.
func flagOrFile(command *cobra.Command, name, fromFile string) string {
	flag := command.Flag(name)
	if flag.Changed || fromFile == "" {
		return flag.Value.String()
	}
	return fromFile
}
