package main

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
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
	wantError(t, count.add(record(0, 1, "t/0@1")), "offset 1 instead of 0")
	wantError(t, count.add(record(0, 0, "t/1@0")), `has "t/1@0" at offset 0`)
	wantError(t, count.add(record(2, 0, "t/2@0")), "too many")
	accept(record(0, 0, "t/0@0"))
	wantError(t, count.add(record(0, 0, "t/0@0")), "offset 0 instead of 1")
	accept(record(1, 0, "t/1@0"))
	accept(record(0, 1, "t/0@1"))
	wantError(t, count.add(record(0, 2, "t/0@2")), "too many")
	if count.missing != 1 {
		t.Errorf("%d records are missing, want 1", count.missing)
	}
}

func TestTallyChecksEnds(t *testing.T) {
	count := newTally([]string{"t"}, 2, 3)
	wantError(t, count.checkEnds(kadm.ListedOffsets{"t": {0: {Offset: 3}}}), "t/1 is gone")
	wantError(t, count.checkEnds(kadm.ListedOffsets{"t": {0: {Offset: 3}, 1: {Offset: 2}}}), "t/1 holds 2 records, and 3")
	if err := count.checkEnds(kadm.ListedOffsets{"t": {0: {Offset: 3}, 1: {Offset: 3}}}); err != nil {
		t.Error(err)
	}
}

func TestAnyStepOverTheMemoryLimitFails(t *testing.T) {
	r := partitionsReport{Partitions: 4, Topics: 2, Steps: []stepResult{
		{Name: "write", PeakResidentBytes: memoryLimit, PeakDescriptors: 9},
		{Name: "read", PeakResidentBytes: 1 << 20, PeakDescriptors: 30},
	}}
	if err := r.verdict(); err != nil {
		t.Error(err)
	}
	const want = "4 partitions in 2 topics: nothing lost, at most 512 MiB resident and 30 descriptors\n"
	var text strings.Builder
	if err := r.WriteText(&text); err != nil || !strings.HasSuffix(text.String(), want) {
		t.Errorf("error %v; got\n%s", err, &text)
	}
	r.Steps[0].PeakResidentBytes += 1 << 20
	wantError(t, r.verdict(), "513.0 MiB, over the limit of 512")
}
