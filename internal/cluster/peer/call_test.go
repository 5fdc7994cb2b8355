package peer

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka"
)

var decimal = Codec[int]{
	Encode: func(n int) []byte { return []byte(strconv.Itoa(n)) },
	Decode: func(message []byte) (int, error) { return strconv.Atoi(string(message)) },
}

var doubling = Call[int, int]{Service: Growth, Request: decimal, Response: decimal, Timeout: 3 * time.Second}

// double takes as many seconds as it is asked to double.
func double(ctx context.Context, n int) (int, error) {
	if n < 0 {
		return n, kafka.Errorf(kerr.InvalidRequest, "%d is negative", n)
	}
	select {
	case <-time.After(time.Duration(n) * time.Second):
		return 2 * n, nil
	case <-ctx.Done():
		return n, ctx.Err()
	}
}

func TestAskAllHasAResultForEachNode(t *testing.T) {
	withPair(t, func(t *testing.T, _ *peertest.Network, a, b *Transport) {
		asker := doubling.Bind(0, a, double) // without Handle, so only a call in process can reach it
		doubling.Bind(1, b, double).Handle()

		start := time.Now()
		got := asker.AskAll(t.Context(), map[kafka.NodeID]int{9: 1, 1: 2, 0: 1})
		if len(got) != 3 || got[0] != (Result[int]{0, 2, nil}) || got[1] != (Result[int]{1, 4, nil}) ||
			got[2].Node != 9 || got[2].Err == nil || time.Since(start) != 2*time.Second {
			t.Errorf("after %v the results were %v", time.Since(start), got)
		}
		for _, result := range asker.AskAll(t.Context(), map[kafka.NodeID]int{0: -1, 1: -1}) {
			if !errors.Is(result.Err, kerr.InvalidRequest) || result.Response != 0 {
				t.Errorf("a refusal came back as %v", result)
			}
		}
		start = time.Now()
		for _, result := range asker.AskAll(t.Context(), map[kafka.NodeID]int{0: 20, 1: 20}) {
			if result.Err == nil || time.Since(start) != doubling.Timeout {
				t.Errorf("slow work ended after %v as %v", time.Since(start), result)
			}
		}
	})
}

func TestANodeWithoutAClusterPortAnswersOnlyItself(t *testing.T) {
	alone := doubling.Bind(0, nil, double)
	alone.Handle()
	got := alone.AskAll(t.Context(), map[kafka.NodeID]int{0: 0, 1: 0})
	if got[0].Err != nil || !errors.Is(got[1].Err, ErrNoClusterPort) {
		t.Errorf("the results were %v", got)
	}
}
