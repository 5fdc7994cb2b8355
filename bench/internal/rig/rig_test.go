package rig

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/bench/internal/expect"
)

func record(partition int32, offset int64, value string) *kgo.Record {
	return &kgo.Record{Topic: "t", Partition: partition, Offset: offset, Value: []byte(value)}
}

func TestTallyTakesEachRecordOnceInOrder(t *testing.T) {
	count := newTally([]string{"t"}, 2, 2)
	accept := func(r *kgo.Record) {
		t.Helper()
		if err := count.add(r); err != nil {
			t.Fatal(err)
		}
	}
	expect.Error(t, count.add(record(0, 1, "t/0@1")), "offset 1 instead of 0")
	expect.Error(t, count.add(record(0, 0, "t/1@0")), `has "t/1@0" at offset 0`)
	expect.Error(t, count.add(record(2, 0, "t/2@0")), "too many")
	accept(record(0, 0, "t/0@0"))
	expect.Error(t, count.add(record(0, 0, "t/0@0")), "offset 0 instead of 1")
	accept(record(1, 0, "t/1@0"))
	accept(record(0, 1, "t/0@1"))
	expect.Error(t, count.add(record(0, 2, "t/0@2")), "too many")
	if count.missing != 1 {
		t.Errorf("%d records are missing, want 1", count.missing)
	}
}

func TestTallyChecksEnds(t *testing.T) {
	count := newTally([]string{"t"}, 2, 3)
	expect.Error(t, count.checkEnds(kadm.ListedOffsets{"t": {0: {Offset: 3}}}), "t/1 is gone")
	expect.Error(t, count.checkEnds(kadm.ListedOffsets{"t": {0: {Offset: 3}, 1: {Offset: 2}}}),
		"t/1 holds 2 records, and 3")
	if err := count.checkEnds(kadm.ListedOffsets{"t": {0: {Offset: 3}, 1: {Offset: 3}}}); err != nil {
		t.Error(err)
	}
}

func TestLayoutSettlesAndStays(t *testing.T) {
	first, second := place{"t", 0}, place{"t", 1}
	good := leadership{leader: 1, preferred: 1, epoch: 4, inSync: 3}
	moved := good
	shrunk := good
	reelected := good
	moved.leader = 2
	shrunk.inSync = 2
	reelected.epoch = 6

	before := Layout{first: good, second: good}
	if err := errors.Join(before.checkSettled(2), before.CheckSame(before)); err != nil {
		t.Error(err)
	}
	expect.Error(t, before.checkSettled(3), "2 of 3")
	expect.Error(t, Layout{first: good, second: moved}.checkSettled(2), errOtherLeader.Error())
	if err := (Layout{first: moved, second: shrunk}).checkSettled(2); err == nil || errors.Is(err, errOtherLeader) {
		t.Errorf("got %v, want no election while a replica is out of sync", err)
	}
	for _, now := range []leadership{moved, shrunk, reelected, {}} {
		expect.Error(t, Layout{first: good, second: now}.CheckSame(before), "t/1 went from")
	}
}

func TestAlternateTurnsAround(t *testing.T) {
	if got, want := slices.Collect(Alternate(3, []int{1, 2, 3})), []int{1, 2, 3, 3, 2, 1, 1, 2, 3}; !slices.Equal(got,
		want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWarmupEndsWithTheCompilersOrAtItsLimit(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{
		0: 0, 4 * time.Second: 4 * time.Second, time.Minute: 3 * warmupStep,
	} {
		compiled := []float64{3, 1, 0.2, 3}
		spent, _, err := untilQuiet(limit, func(time.Duration) (seconds float64, _ error) {
			seconds, compiled = compiled[0], compiled[1:]
			return seconds, nil
		})
		if spent != want || err != nil || len(compiled) == 4 {
			t.Errorf("with a limit of %v: took %v, want %v; error %v; steps left %v", limit, spent, want, err, compiled)
		}
	}
}

func TestTopicKnowsWhenItsDataIsGone(t *testing.T) {
	dir := t.TempDir()
	folder := filepath.Join(dir, "bench-A-3.5c1f-delete")
	if err := errors.Join(os.Mkdir(folder, 0o755),
		os.WriteFile(filepath.Join(folder, "0.log"), make([]byte, 1<<20), 0o644)); err != nil {
		t.Fatal(err)
	}
	check := func(m Mode, name string, before int64) error {
		return (&Topic{Name: name, target: &Target{Mode: m}}).checkGone(dir, before)
	}
	expect.Error(t, check(Kafka, "bench-A", 0), "still has")
	expect.Error(t, check(Partita, "bench-B", -lingeringBytes), "more than before")
	if err := errors.Join(check(Kafka, "bench-B", 0), check(Partita, "bench-A", 0)); err != nil {
		t.Error(err)
	}
}
