package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
)

const (
	// mergeFanIn files become one level higher at a time, up to maxLevel.
	mergeFanIn = 16
	maxLevel   = 3
	// While appends keep coming, full-sized files wait until there are this many, which leaves the disk to a burst.
	busyBacklogFiles = 4 * mergeFanIn
	// maxDeadFiles bounds a job that has nothing to copy.
	maxDeadFiles = 1024
	// Reads of extents below smallExtentBytes, or of scattered batches below smallBatchBytes, waste most of their time.
	smallExtentBytes = 32 << 10
	smallBatchBytes  = 8 << 10
)

// repackConditions are all that the choice of files depends on, besides the files.
type repackConditions struct {
	now       kafka.Timestamp
	eraseMax  time.Duration
	fileBytes int64
	room      int64 // for new packs
	reserve   int64 // what is held back besides
	full      bool  // appends are refused
	quiet     bool  // the journal has hardly grown lately
}

// repackJob is files to empty, and the level of the packs that take their batches.
type repackJob struct {
	files []fileInfo
	level uint8
	// needsReserve, in a job without files, means that an erasure is overdue and has no other room.
	needsReserve bool
}

// planRepack chooses the most pressing job. It has no files if there is nothing to do.
func planRepack(files []fileInfo, c *repackConditions) repackJob {
	if dead := those(files, func(f *fileInfo) bool { return f.Live <= 0 }); len(dead) > 0 {
		return repackJob{files: dead[:min(len(dead), maxDeadFiles)]}
	}
	if c.full {
		return deadest(files, c)
	}
	// Half of the time is left for the repack itself, and for the checkpoints before and after it.
	overdue := c.now - kafka.Timestamp(c.eraseMax.Milliseconds()/2)
	isOverdue := func(f *fileInfo) bool { return f.DeadSince != 0 && f.DeadSince <= overdue }
	pressing := those(files, func(f *fileInfo) bool {
		return f.packedSize() <= c.room && (isOverdue(f) || f.isHalfDead(c.fileBytes))
	})
	if len(pressing) > 0 {
		slices.SortStableFunc(pressing, func(a, b fileInfo) int {
			return cmp.Compare(cmp.Or(a.DeadSince, log.Never), cmp.Or(b.DeadSince, log.Never))
		})
		job := repackJob{files: fitting(pressing, c.room), level: 1}
		for i := range job.files {
			job.level = max(job.level, job.files[i].Level)
		}
		return job
	}
	if len(those(files, func(f *fileInfo) bool { return isOverdue(f) && f.packedSize() <= c.room+c.reserve })) > 0 {
		return repackJob{needsReserve: true}
	}
	return planMerge(files, c)
}

// deadest frees the most that one file can, within the room that there is.
func deadest(files []fileInfo, c *repackConditions) repackJob {
	movable := those(files, func(f *fileInfo) bool { return f.DeadSince != 0 && f.packedSize() <= c.room })
	if len(movable) == 0 {
		return repackJob{}
	}
	f := slices.MaxFunc(movable, func(a, b fileInfo) int { return cmp.Compare(a.waste(), b.waste()) })
	return repackJob{files: []fileInfo{f}, level: max(f.Level, 1)}
}

// planMerge sorts and merges the files that are slow to read, or too small to be worth a file each.
func planMerge(files []fileInfo, c *repackConditions) repackJob {
	type kind struct {
		level uint8
		class log.RetentionClass
	}
	alike := map[kind][]fileInfo{}
	for _, f := range files {
		small := f.Size < c.fileBytes/8
		if f.Level >= maxLevel || !small && !f.isScattered() && !f.hasSmallExtents() {
			continue
		}
		k := kind{f.Level, f.Class}
		alike[k] = append(alike[k], f)
		due := mergeFanIn
		if !c.quiet && !small {
			due = busyBacklogFiles
		}
		if len(alike[k]) >= due && len(fitting(alike[k], c.room)) > 1 {
			return repackJob{files: fitting(alike[k], c.room), level: f.Level + 1}
		}
	}
	if !c.quiet {
		return repackJob{}
	}
	unsorted := those(alike[kind{}], func(f *fileInfo) bool { return f.isScattered() && f.Size >= c.fileBytes/64 })
	return repackJob{files: fitting(unsorted, c.room), level: 1}
}

func those(files []fileInfo, test func(*fileInfo) bool) (chosen []fileInfo) {
	for i := range files {
		if test(&files[i]) {
			chosen = append(chosen, files[i])
		}
	}
	return chosen
}

// fitting returns up to mergeFanIn of the first files. All but the first must leave half of the room to appends.
func fitting(files []fileInfo, room int64) []fileInfo {
	var needed int64
	for i := range files {
		needed += files[i].packedSize()
		if i == mergeFanIn || needed > room || i > 0 && needed > room/2 {
			return files[:i]
		}
	}
	return files
}

// packedSize estimates what the file's live batches would take in a pack, with their indexes and listings.
func (f *fileInfo) packedSize() int64 {
	if f.Payload == 0 {
		return 0
	}
	overhead := float64(f.Batches)*datafile.EntryBytes + float64(f.Owners)*datafile.ListingBytes
	return f.Live + int64(overhead*float64(f.Live)/float64(f.Payload))
}

// waste is what a repack would free: dead batches, and a journal's headers and padding.
func (f *fileInfo) waste() int64 { return f.Size - f.packedSize() }

func (f *fileInfo) isHalfDead(fileBytes int64) bool {
	return 2*f.waste() >= f.Size && f.waste() >= fileBytes/256 // less can wait for a merge
}

func (f *fileInfo) hasSmallExtents() bool { return f.Payload < smallExtentBytes*int64(f.Owners) }

// isScattered reports whether a log's batches in the file are small, and too far apart to be read together.
func (f *fileInfo) isScattered() bool {
	if f.ID.IsPack() || f.Batches <= f.Owners {
		return false
	}
	batchBytes := f.Payload / int64(f.Batches)
	return batchBytes < smallBatchBytes && batchBytes*int64(f.Owners) > smallBatchBytes
}
