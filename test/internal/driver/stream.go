package driver

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/raw"
)

// Stream is a running producer:
//
//	DRIVER stream BROKERS TOPIC none
//
// It sends each line of KEY, a tab and VALUE as it comes, without waiting for earlier ones, and
// goes on after a failure. For each it prints KEY, a tab, and "ok" or what the library said.
// It exits once its input has ended and every record has its line. Its methods are called one at a time.
type Stream struct {
	t              testing.TB
	client         Client
	sent           []string // the keys
	process        *broker.Process
	input          io.WriteCloser
	stdout, stderr output
}

// Stream starts a producer. It is killed when the test ends.
func (c Client) Stream(t testing.TB, addrs, topic string) *Stream {
	t.Helper()
	s := &Stream{t: t, client: c}
	cmd := c.command(t.Context(), "stream", addrs, topic, string(raw.None))
	cmd.Stdout, cmd.Stderr = &s.stdout, &s.stderr
	var err error
	s.input, err = cmd.StdinPipe()
	testutil.Must(t, err)
	s.process, err = broker.Spawn(cmd)
	testutil.Must(t, err)
	t.Cleanup(func() {
		s.process.Kill()
		if t.Failed() {
			t.Logf("standard error of a %s producer:\n%s", c.Name, &s.stderr)
		}
	})
	return s
}

// Send hands a record over. It fails only if the producer has ended.
func (s *Stream) Send(r Record) error {
	s.sent = append(s.sent, r.Key)
	_, err := fmt.Fprintf(s.input, "%s\t%s\n", r.Key, r.Value)
	return err
}

// Finish waits for the fate of every record. It returns the keys that were
// acknowledged, and what the library said of each of the others.
func (s *Stream) Finish() (acknowledged []string, failed map[string]string) {
	s.t.Helper()
	testutil.Must(s.t, s.input.Close())
	select {
	case <-s.process.Done():
		testutil.Must(s.t, s.process.Wait())
	case <-time.After(testutil.Patience):
		s.t.Fatalf("%s has not reported on every record after %v", s.client.Name, testutil.Patience)
	}
	if s.client.terse {
		return s.sent, nil
	}
	failed = map[string]string{}
	for line := range strings.Lines(s.stdout.String()) {
		key, fate, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if fate == "ok" {
			acknowledged = append(acknowledged, key)
		} else {
			failed[key] = fate
		}
	}
	return acknowledged, failed
}
