package perftest

import (
	"testing"

	"github.com/partita-log/partita/bench/internal/expect"
)

func TestSummariesAreRead(t *testing.T) {
	for i, c := range []struct {
		output string
		want   figures
	}{
		{
			"4000 records sent, 800.0 records/sec (0.78 MB/sec), 9.1 ms avg latency, 90.0 ms max latency.\n" +
				"5000 records sent, 1000.000000 records/sec (0.98 MB/sec), 8.50 ms avg latency, " +
				"90.00 ms max latency, 5 ms 50th, 30 ms 95th, 70 ms 99th, 88 ms 99.9th.\n",
			figures{1.024, 70},
		},
		{
			"start.time, end.time, data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec, rebalance.time.ms, " +
				"fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec\n" +
				"2026-01-01 10:00:00:000, 2026-01-01 10:00:05:000, 4.8828, 0.9766, 5000, 1000.0000, 2500, 2500, " +
				"1.9531, 2000.0000\n",
			figures{2.048, 0},
		},
	} {
		if got, err := tools[i].parse(c.output, 5000); err != nil || got != c.want {
			t.Errorf("%s: got %v and %v, want %v", tools[i].Name, got, err, c.want)
		}
		_, err := tools[i].parse(c.output, 5001)
		expect.Error(t, err, "does not report 5001 records")
	}
}
