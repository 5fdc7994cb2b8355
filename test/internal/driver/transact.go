package driver

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
)

// Transactor is a running transactional producer:
//
//	DRIVER transact BROKER TOPIC ID
//
// It reads commands, one a line, and answers each with "ok", or with "error" and what
// the library said. The commands are begin, commit, abort, "send VALUE", which writes to
// partitions 0 and 1 and waits for both, and "offset N", which commits N in partition 0 for the group named ID.
type Transactor struct {
	t        testing.TB
	name     string
	commands io.Writer
	answers  *bufio.Reader
}

// Transact starts a producer of a Transactional client. It is killed when the test ends.
func (c Client) Transact(t testing.TB, addr, topic, id string) *Transactor {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testutil.Patience)
	t.Cleanup(cancel)
	var stderr output
	cmd := c.command(ctx, "transact", addr, topic, id)
	commands, err := cmd.StdinPipe()
	testutil.Must(t, err)
	answers, stdout, err := os.Pipe()
	testutil.Must(t, err)
	defer stdout.Close()
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	process, err := broker.Spawn(cmd)
	testutil.Must(t, err)
	t.Cleanup(func() {
		process.Kill()
		answers.Close()
		if t.Failed() {
			t.Logf("standard error of a %s producer:\n%s", c.Name, &stderr)
		}
	})
	return &Transactor{t, c.Name, commands, bufio.NewReader(answers)}
}

// Try returns the answer to a command.
func (p *Transactor) Try(command string) string {
	p.t.Helper()
	_, err := fmt.Fprintln(p.commands, command)
	testutil.Must(p.t, err)
	answer, err := p.answers.ReadString('\n')
	if err != nil {
		p.t.Fatalf("%s did not answer %q: %v", p.name, command, err)
	}
	return strings.TrimSpace(answer)
}

// Do ends the test unless each command succeeds.
func (p *Transactor) Do(commands ...string) {
	p.t.Helper()
	for _, command := range commands {
		if answer := p.Try(command); answer != "ok" {
			p.t.Fatalf("%s answered %q with: %s", p.name, command, answer)
		}
	}
}
