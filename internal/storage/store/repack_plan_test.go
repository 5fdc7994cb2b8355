package store

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
)

const compactedClass, keptClass log.RetentionClass = 1, 2

func TestPlanRepack(t *testing.T) {
	const size, now, recent, overdue = 1 << 20, 100_000, 70_001, 70_000
	bulk := func(livePercent int64, deadSince kafka.Timestamp) fileInfo {
		return fileInfo{
			Size: size, Payload: size, Live: size * livePercent / 100, Owners: 1, Batches: 1, DeadSince: deadSince,
		}
	}
	tiny := func(count int, level uint8, class log.RetentionClass) []fileInfo {
		f := fileInfo{Size: 1000, Payload: 900, Live: 900, Owners: 1, Batches: 1, Level: level, Class: class}
		return slices.Repeat([]fileInfo{f}, count)
	}
	scattered := fileInfo{Size: size, Payload: size * 9 / 10, Live: size * 9 / 10, Owners: 100, Batches: 1000}
	padded := fileInfo{Size: size, Payload: size / 10, Live: size / 10, Owners: 1, Batches: 100}
	const sixteen = "[1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16]"
	for name, c := range map[string]struct {
		files []fileInfo
		when  repackConditions
		want  string // the files, from 1, and the level
	}{
		"live bulk data stays":    {files: []fileInfo{bulk(100, 0)}, when: repackConditions{quiet: true}, want: "[] 1"},
		"a little dead may wait":  {files: []fileInfo{bulk(51, recent)}, want: "[] 0"},
		"half dead":               {files: []fileInfo{bulk(100, 0), bulk(49, recent)}, want: "[2] 1"},
		"half padding":            {files: []fileInfo{padded}, want: "[1] 1"},
		"overdue before the rest": {files: []fileInfo{bulk(49, recent), bulk(99, overdue)}, want: "[2 1] 1"},
		"wholly dead needs no room": {
			files: []fileInfo{bulk(9, overdue), bulk(0, recent)}, when: repackConditions{room: -1}, want: "[2] 0",
		},
		"appends keep half of the room": {
			files: []fileInfo{bulk(40, recent), bulk(40, recent)}, when: repackConditions{room: size}, want: "[1] 1",
		},
		"one that does not fit blocks no other": {
			files: []fileInfo{bulk(99, overdue), bulk(9, recent)},
			when:  repackConditions{room: size / 2}, want: "[2] 1",
		},
		"full takes the deadest alone": {
			files: []fileInfo{bulk(90, overdue), bulk(60, recent), bulk(70, recent)},
			when:  repackConditions{full: true}, want: "[2] 1",
		},
		"full merges nothing":  {files: tiny(16, 0, 0), when: repackConditions{full: true}, want: "[] 0"},
		"fifteen wait":         {files: tiny(15, 1, keptClass), want: "[] 0"},
		"sixteen rise":         {files: tiny(20, 1, keptClass), want: sixteen + " 2"},
		"the last level stays": {files: tiny(16, maxLevel, keptClass), want: "[] 0"},
		"levels keep apart":    {files: append(tiny(8, 1, keptClass), tiny(8, 2, keptClass)...), want: "[] 0"},
		"classes keep apart":   {files: append(tiny(8, 1, keptClass), tiny(8, 1, compactedClass)...), want: "[] 0"},
		"sorting awaits quiet": {files: []fileInfo{scattered}, want: "[] 0"},
		"sorting when quiet":   {files: []fileInfo{scattered}, when: repackConditions{quiet: true}, want: "[1] 1"},
	} {
		for i := range c.files {
			c.files[i].ID = datafile.ID(i + 1)
		}
		c.when.now, c.when.eraseMax, c.when.fileBytes = now, time.Minute, size
		if c.when.room == 0 {
			c.when.room = 100 * size
		}
		job := planRepack(c.files, &c.when)
		var ids []datafile.ID
		for _, f := range job.files {
			ids = append(ids, f.ID)
		}
		if got := fmt.Sprint(ids, job.level); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
