package client

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func TestParseBrokers(t *testing.T) {
	got, err := ParseBrokers(" a:1, PLAINTEXT://b:2 c,[::1],[::1]:3,")
	if want := []string{"a:1", "b:2", "c:9092", "[::1]:9092", "[::1]:3"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, list := range []string{
		"", ",", ":9092", "9092", "a:0", "a:65536", "a:1;b:2", `"a:1"`, "a:1 # local", "u:p@a:1", "::1",
	} {
		if got, err := ParseBrokers(list); err == nil {
			t.Errorf("%q was read as %q", list, got)
		}
	}
}

func TestPropertiesReachTheClient(t *testing.T) {
	settings, err := loadText(t, "bootstrap.servers=127.0.0.1:1\nclient.id=mine \nrequest.timeout.ms=2500\n"+
		"metadata.max.age.ms=99999999999999999999\ndefault.api.timeout.ms=7000\nacks=1\ncompression.type=LZ4\n"+
		"group.id=\nisolation.level=read_committed\nbatch.size=1")
	if err != nil {
		t.Fatal(err)
	}
	if settings.Timeout != 7*time.Second || settings.Producer.Acks != "1" || settings.Producer.Compression != "lz4" ||
		settings.Consumer.Group != "" || !settings.Consumer.ReadCommitted ||
		!slices.Equal(settings.Ignored, []string{"batch.size"}) {
		t.Errorf("got %+v", settings)
	}
	client, err := (&Conn{Settings: settings}).NewClient() // connects only when used
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	got := fmt.Sprintln(client.OptValue(kgo.ClientID), client.OptValue(kgo.RequestTimeoutOverhead),
		client.OptValue(kgo.MetadataMaxAge))
	if want := "mine 2.5s 1h0m0s\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadPropertiesAreNamed(t *testing.T) {
	for name, value := range map[string]string{
		"security.protocol": "TLS", "request.timeout.ms": "30,000", "linger.ms": "-1", "acks": "most",
		"fetch.max.bytes": "1MB", "enable.auto.commit": "no", "bootstrap.servers": "",
	} {
		_, err := loadText(t, name+"="+value)
		if render.ExitStatusOf(err) != render.ExitBadInput || !strings.Contains(err.Error(), name+": ") {
			t.Errorf("%s=%s: got %v", name, value, err)
		}
	}
}

func TestExplain(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	for _, c := range []struct {
		err        error
		failedHost string
		status     render.ExitStatus
		want       string
	}{
		{
			err: admin.Refusal(kerr.InvalidConfig, "No such setting."), status: render.ExitBadInput,
			want: "No such setting",
		},
		{
			err: fmt.Errorf("wrapped: %w", kerr.NonEmptyGroup), status: render.ExitFailed,
			want: "it has active members; stop its consumers first",
		},
		{
			err: context.DeadlineExceeded, status: render.ExitUnreachable,
			want: "the cluster at seed:1 did not answer in time; check its brokers, or raise --timeout",
		},
		{
			err: kgo.ErrRecordTimeout, failedHost: "seed", status: render.ExitUnreachable,
			want: "no connection to seed:1 (connection refused); check that the broker is running",
		},
		{
			err: &kadm.ShardErrors{Errs: []kadm.ShardError{{Err: refused}}}, failedHost: "inner",
			status: render.ExitUnreachable,
			want: "no connection to inner:1 (connection refused), which the cluster advertises; " +
				"check that broker and its advertised.listeners",
		},
	} {
		conn := &Conn{Settings: Settings{Brokers: []string{"seed:1"}}}
		if c.failedHost != "" {
			conn.faults.record(kgo.BrokerMetadata{Host: c.failedHost, Port: 1}, refused)
		}
		if err := conn.Explain("act", c.err); err.Error() != "cannot act: "+c.want ||
			render.ExitStatusOf(err) != c.status {
			t.Errorf("got %q with status %d, want %q with %d", err, render.ExitStatusOf(err), c.want, c.status)
		}
	}
}
