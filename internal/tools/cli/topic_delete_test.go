package cli_test

import (
	"bufio"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/partitatest"
)

func TestTopicDeleteAsksAtATerminal(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Nodes(3))
	brokers := cluster.Addr()
	command := func(args string) *exec.Cmd {
		return exec.Command("partita", append(strings.Fields(args), "-b", brokers)...)
	}
	piped := func(args, input string) string {
		t.Helper()
		run := command(args)
		run.Stdin = strings.NewReader(input)
		output, err := run.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", args, err, output)
		}
		return string(output)
	}
	// typed answers a question if one comes, and returns all that the terminal showed.
	typed := func(args, answer string) (shown string, status int) {
		t.Helper()
		run := command(args)
		terminal, err := pty.Start(run)
		testutil.Must(t, err)
		defer terminal.Close()
		screen := bufio.NewReader(terminal)
		question, err := screen.ReadString(']')
		if err == nil {
			_, err = terminal.WriteString(answer)
			testutil.Must(t, err)
		}
		rest, _ := io.ReadAll(screen) // Linux ends a terminal with an error
		_ = run.Wait()                // the status tells
		return question + string(rest), run.ProcessState.ExitCode()
	}
	for _, topic := range []string{"full", "forced", "scripted"} {
		piped("produce "+topic, "a\nb\n")
	}
	piped("topic create empty", "")

	for _, c := range []struct {
		args, answer, want string
		status             int
		left               string
	}{
		{"full empty", "\n", "Topic full holds up to 2 records.\r\nDelete all 2 topics?", 1, "empty"},
		{"full", "no\n", "nothing was deleted", 1, "full"},
		{"full", "\x04", "nothing was deleted", 1, "full"},
		{"no/name", "\n", "Topic no/name may hold records: ", 1, "full"},
		{"empty absent --if-exists", "\n", "Deleted topic empty.", 0, "full"},
		{"forced --yes", "\n", "Deleted topic forced.", 0, "full"},
		{"full", "Y\n", "Deleted topic full.", 0, "scripted"},
	} {
		shown, status := typed("topic delete "+c.args, c.answer)
		left := piped("topic list", "")
		if !strings.Contains(shown, c.want) || status != c.status || !strings.Contains(left, c.left) {
			t.Errorf("%s, answered %q: status %d and %q; want %d and %q",
				c.args, c.answer, status, shown, c.status, c.want)
		}
	}
	testutil.Equal(t, piped("topic delete scripted", "no\n"), "Deleted topic scripted.\n")

	piped("topic create unseen --partitions 3 --replicas 1", "")
	cluster.Stop(3)
	shown, status := typed("topic delete unseen", "\n")
	if status != 1 || !strings.Contains(shown, "may hold records") {
		t.Errorf("with a partition offline: status %d and %q", status, shown)
	}
}
