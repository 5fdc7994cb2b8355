package soak

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/bench/internal/expect"
)

func TestOnlyALastingRiseFails(t *testing.T) {
	judge := func(change func(i float64, s *sample)) error {
		var o outcome
		for i := range 100 {
			s := sample{ResidentMiB: 50 + float64(i%5)*10, Descriptors: 40, DiskMiB: min(300, 15*float64(i))}
			change(float64(i), &s)
			o.Samples = append(o.Samples, s)
		}
		return o.judge()
	}
	if err := judge(func(i float64, s *sample) { s.Descriptors += 100 * max(0, i-96) }); err != nil {
		t.Errorf("with a saw-tooth, a filling disk and a late burst: %v", err)
	}
	expect.Error(t, judge(func(i float64, s *sample) { s.ResidentMiB += i / 5 }), "Resident memory rose")
	expect.Error(t, judge(func(i float64, s *sample) { s.Descriptors += i / 8 }), "Descriptors rose")
	expect.Error(t, judge(func(i float64, s *sample) { s.DiskMiB += i }), "Disk use rose from 337 to 387 MiB")
	expect.Error(t, new(outcome).judge(), "too few")
}

func TestEveryRecordMustBeRead(t *testing.T) {
	stored := func(n int) *kgo.Record {
		r := nthRecord(n)
		r.Offset = int64(n / len(progress{}))
		return r
	}
	all := traffic{sent: 30}
	expect.Error(t, all.read.add(stored(12)), "skips from offset 0 to 1")
	expect.Error(t, all.read.add(nthRecord(12)), "wrong record")
	for n := range all.sent {
		expect.Error(t, all.allRead(), "of 30 records")
		for _, r := range []*kgo.Record{stored(n), stored(n / 2)} {
			if err := all.read.add(r); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := all.allRead(); err != nil {
		t.Error(err)
	}
}
