package failover

import (
	"strings"
	"testing"

	"github.com/partita-log/partita/bench/internal/expect"
	"github.com/partita-log/partita/bench/internal/rig"
)

func TestFailoverSchedule(t *testing.T) {
	for args, want := range map[string]string{
		"--rounds 1 --brokers partita":                            "freeze sigterm kill kill-controller",
		"--rounds 3 --brokers partita-10000":                      "kill kill kill",
		"--kafka-rounds 2 --brokers kafka-2s --rows kill,sigterm": "sigterm kill sigterm kill",
	} {
		f, err := parseFailover(rig.NewFlags("test", ""), strings.Fields(args))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(rig.Names(f.schedule(f.contenders[0])), " "); got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
	for args, want := range map[string]string{
		"--rows crash": "choose from freeze,", "--brokers x": "choose from partita,", "--rounds 0": "at least 1",
	} {
		_, err := parseFailover(rig.NewFlags("test", ""), strings.Fields(args))
		expect.Error(t, err, want)
	}
}

func TestQuorumStays(t *testing.T) {
	before := quorumState{leader: 1, term: 2, committed: 30}
	if err := before.checkSame(before); err != nil {
		t.Error(err)
	}
	expect.Error(t, quorumState{1, 3, 31}.checkSame(before), "in term 3")
	expect.Error(t, quorumState{1, 2, 32}.checkSame(before), "from entry 30 to 32")
}
