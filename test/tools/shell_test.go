package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// shell runs tools against one broker for one test.
type shell struct {
	t    *testing.T
	addr string
}

var blanks = regexp.MustCompile(`[ \t]+`)

// try returns a tool's output with the padding of its tables reduced to single spaces.
func (sh shell) try(tool broker.Tool, stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(sh.t.Context(), testutil.Patience)
	defer cancel()
	out, err := harness.Jars(sh.t).RunTool(ctx, tool, stdin, args...)
	var tidy strings.Builder
	for line := range strings.Lines(out) {
		fmt.Fprintln(&tidy, strings.TrimSpace(blanks.ReplaceAllString(line, " ")))
	}
	return tidy.String(), err
}

// commandLine splits args at spaces. Paths follow, unsplit.
func (sh shell) commandLine(tool broker.Tool, args string, paths ...string) []string {
	server := []string{"--bootstrap-server", sh.addr}
	if tool == broker.ClusterTool { // its subcommand must come first
		return slices.Concat(strings.Fields(args), paths, server)
	}
	return slices.Concat(server, strings.Fields(args), paths)
}

// file returns the path of a new file with that content.
func (sh shell) file(content string) string {
	path := filepath.Join(sh.t.TempDir(), "input.json")
	testutil.Must(sh.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (sh shell) run(tool broker.Tool, args string, paths ...string) string {
	sh.t.Helper()
	out, err := sh.try(tool, "", sh.commandLine(tool, args, paths...)...)
	testutil.Must(sh.t, err)
	return out
}

func (sh shell) fails(tool broker.Tool, args, pattern string) {
	sh.t.Helper()
	out, err := sh.try(tool, "", sh.commandLine(tool, args)...)
	if err == nil {
		sh.t.Fatalf("%s %s succeeded:\n%s", tool, args, out)
	}
	_, printed, _ := strings.Cut(err.Error(), "\n") // the first line repeats the arguments
	sh.expect(printed, pattern)
}

func (sh shell) expect(out string, patterns ...string) {
	sh.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(out) {
			sh.t.Errorf("nothing matches %s in:\n%s", pattern, out)
		}
	}
}

func (sh shell) reject(out, pattern string) {
	sh.t.Helper()
	if regexp.MustCompile("(?m)" + pattern).MatchString(out) {
		sh.t.Errorf("something matches %s in:\n%s", pattern, out)
	}
}

func (sh shell) produce(topic string, partition int32, values ...string) {
	sh.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)})
	}
	producer := harness.Client(sh.t, sh.addr, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	testutil.Must(sh.t, producer.ProduceSync(sh.t.Context(), records...).FirstErr())
}
