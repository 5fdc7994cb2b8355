package peer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
)

// sleeper answers a request, which is a span of time, after that span. It notes what it admits.
func sleeper(t *testing.T, on *Transport, admitted chan<- string) *pipeline {
	p := on.newPipeline(Transactions, func(request []byte) (work, error) {
		span, err := time.ParseDuration(string(request))
		if err != nil {
			return nil, kerr.InvalidRequest
		}
		admitted <- span.String()
		return func(context.Context) []byte {
			time.Sleep(span)
			return []byte(span.String())
		}, nil
	})
	t.Cleanup(p.close)
	return p
}

func TestPipelinedCallsOverlap(t *testing.T) {
	withPair(t, func(t *testing.T, _ *peertest.Network, a, b *Transport) {
		caller, start := sleeper(t, a, nil), time.Now()
		sleeper(t, b, make(chan string, 3))
		var calls sync.WaitGroup
		for _, span := range []time.Duration{3 * time.Second, time.Second, 2 * time.Second} {
			calls.Go(func() {
				if reply, err := caller.call(t.Context(), 1, []byte(span.String())); string(reply) != span.String() ||
					time.Since(start) != span {
					t.Errorf("the call for %v got %q after %v (error: %v)", span, reply, time.Since(start), err)
				}
			})
		}
		calls.Wait()
		if _, err := caller.call(t.Context(), 1, nil); !errors.Is(err, kerr.InvalidRequest) {
			t.Errorf("the refusal came back as %v", err)
		}
	})
}

func TestAPipelinedRequestNeverFollowsALaterOne(t *testing.T) {
	withPair(t, func(t *testing.T, network *peertest.Network, a, b *Transport) {
		caller, admitted := sleeper(t, a, nil), make(chan string, 3)
		sleeper(t, b, admitted)
		_, err := caller.call(t.Context(), 1, []byte("1ms"))
		testutil.Must(t, err)
		network.Delay("n0", "n1", time.Minute)
		if _, err := caller.call(t.Context(), 1, []byte("2ms")); !errors.Is(err, errNoReply) {
			t.Fatalf("a call on a slow network ended with %v", err)
		}
		network.Delay("n0", "n1", 0)
		_, err = caller.call(t.Context(), 1, []byte("3ms"))
		testutil.Must(t, err)
		time.Sleep(2 * time.Minute)
		var got []string
		for len(admitted) > 0 {
			got = append(got, <-admitted)
		}
		if !slices.Equal(got, []string{"1ms", "3ms"}) {
			t.Errorf("admitted %q, want the first and the last", got)
		}
	})
}
