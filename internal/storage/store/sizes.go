package store

// sizes follow from the settings and the volume, so that a small volume is not filled by what is meant for a large one.
type sizes struct {
	file          int64 // of a journal file, and of a pack
	recent, block int   // of the journal's end in memory
	reserve       int64 // the most that is held back
	margin        int64 // of the free space, which packs leave to checkpoints
}

const (
	minFileBytes = 1 << 20
	// maxFileBytes leaves room below 4 GiB, which is all that a position can name, for a last batch and the directory.
	maxFileBytes   = 1 << 30
	maxRecentBytes = 64 << 20
	maxBlockBytes  = 1 << 20
	maxMarginBytes = 32 << 20
	// minReserveBytes is what an empty node holds back.
	minReserveBytes = 2 << 20
)

func sizesFor(journalBytes, reserveBytes, volumeBytes int64) sizes {
	file := min(journalBytes, max(volumeBytes/16, minFileBytes), maxFileBytes)
	file -= file % 4096
	s := sizes{
		file: file, recent: int(min(file, maxRecentBytes)), block: int(min(file/4, maxBlockBytes)),
		margin: min(file/4, maxMarginBytes),
	}
	if reserveBytes > 0 {
		// A full disk is freed by repacking, which needs room for the live batches of one file.
		s.reserve = max(min(reserveBytes, volumeBytes/4), 2*file)
	}
	return s
}

// reserveFor returns how much to hold back beside that much data. Twice the data is enough to index and move all of it.
func (s *sizes) reserveFor(dataBytes int64) int64 {
	const step = 1 << 20
	return min(s.reserve, minReserveBytes+2*dataBytes/step*step)
}
