package main

import (
	"errors"
	"strings"
	"testing"
)

func TestFailoverSchedule(t *testing.T) {
	for args, want := range map[string]string{
		"--rounds 1 --brokers partita":                            "freeze sigterm kill kill-controller",
		"--rounds 3 --brokers partita-10000":                      "kill kill kill",
		"--kafka-rounds 2 --brokers kafka-2s --rows kill,sigterm": "sigterm kill sigterm kill",
	} {
		f, err := parseFailover(newFlags("test", ""), strings.Fields(args))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(names(f.schedule(f.contenders[0])), " "); got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
	for args, want := range map[string]string{"--rows crash": "choose from freeze,", "--brokers x": "choose from partita,", "--rounds 0": "at least 1"} {
		_, err := parseFailover(newFlags("test", ""), strings.Fields(args))
		wantError(t, err, want)
	}
}

func TestLayoutSettlesAndStays(t *testing.T) {
	first, second := place{"t", 0}, place{"t", 1}
	good := leadership{leader: 1, preferred: 1, epoch: 4, inSync: 3}
	moved, shrunk, reelected := good, good, good
	moved.leader, shrunk.inSync, reelected.epoch = 2, 2, 6

	before := layout{first: good, second: good}
	if err := errors.Join(before.checkSettled(2), before.checkSame(before)); err != nil {
		t.Error(err)
	}
	wantError(t, before.checkSettled(3), "2 of 3")
	wantError(t, layout{first: good, second: moved}.checkSettled(2), errOtherLeader.Error())
	if err := (layout{first: moved, second: shrunk}).checkSettled(2); err == nil || errors.Is(err, errOtherLeader) {
		t.Errorf("got %v, want no election while a replica is out of sync", err)
	}
	for _, now := range []leadership{moved, shrunk, reelected, {}} {
		wantError(t, layout{first: good, second: now}.checkSame(before), "t/1 went from")
	}
}

func TestQuorumStays(t *testing.T) {
	before := quorumState{leader: 1, term: 2, committed: 30}
	if err := before.checkSame(before); err != nil {
		t.Error(err)
	}
	wantError(t, quorumState{1, 3, 31}.checkSame(before), "in term 3")
	wantError(t, quorumState{1, 2, 32}.checkSame(before), "from entry 30 to 32")
}
