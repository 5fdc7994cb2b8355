package driver

import (
	"context"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/raw"
)

// Login has a driver connect over SASL_SSL. It reaches the driver in the
// variables DRIVER_MECHANISM, DRIVER_USER, DRIVER_PASSWORD and DRIVER_CA_FILE.
type Login struct {
	Mechanism, User, Password string
	CAFile                    string // PEM
}

// With returns the same client with a login.
func (c Client) With(login Login) Client {
	command := c.command
	c.command = func(ctx context.Context, args ...string) *exec.Cmd {
		cmd := command(ctx, args...)
		cmd.Env = append(cmd.Environ(),
			"DRIVER_MECHANISM="+login.Mechanism,
			"DRIVER_USER="+login.User, "DRIVER_PASSWORD="+login.Password, "DRIVER_CA_FILE="+login.CAFile)
		return cmd
	}
	return c
}

// FailToProduce tries to write a record, and returns once the client has
// complained with the message. Some clients would go on trying for minutes.
func (c Client) FailToProduce(t testing.TB, addr, topic, message string) {
	t.Helper()
	var said output
	cmd := c.command(t.Context(), "produce", addr, topic, string(raw.None))
	cmd.Stdin = strings.NewReader("key\tvalue\n")
	cmd.Stdout = &said
	cmd.Stderr = &said
	process, err := broker.Spawn(cmd)
	testutil.Must(t, err)
	defer process.Kill()
	for ended, deadline := false, time.After(testutil.Patience); !strings.Contains(said.String(), message); {
		if ended {
			t.Fatalf("%s did not say %q:\n%s", c.Name, message, &said)
		}
		select {
		case <-process.Done():
			ended = true
		case <-deadline:
			ended = true
		case <-time.After(20 * time.Millisecond):
		}
	}
}
