package doctor

import (
	"slices"
	"time"

	"github.com/partita-log/partita/internal/tools/admin"
)

// The lumps that chance is taken to deal in.
const (
	keyedLump = 20 // records: a key has several
	// Without keys, Java's producer stays with a partition for 16 KiB and franz-go for 64 KiB. The limit in
	// records is for those that compression has made tiny.
	stickyBytes, stickyRecords = 64 << 10, 4_000
	// librdkafka stays for 10 ms, which in a bulk load is a whole batch.
	turn, turnRecords = 10 * time.Millisecond, 10_000
	// atOnce is how soon records with keys reach every partition that they use.
	atOnce = 2 * time.Millisecond
	// With lumps of so many bytes, a single record of the largest usual size is no skew.
	bytesLump = 256 << 10
)

// The partitions that are not hot tell the size of a lump by how far apart they are: closer than runs would leave
// them if it is small, and further if it is a key with many records.
const (
	minWitnesses  = 5
	scatterMargin = 4 // so few tell it only roughly
	raggedRatio   = 4
)

// lump returns how much goes to one partition on one throw of the dice.
func (a *audit) lump(t *admin.Topic, s shares, inBytes bool) float64 {
	if inBytes {
		return bytesLump
	}
	if keys := a.keys[t]; keys != nil && 2*keys.keyless < keys.records {
		return keyedLump
	}
	run, rest := stickyRun(t), s.ordinary()
	lead := s.most - rest.most
	if rest.most >= minLumps*keyedLump && lead > turnRecords && beganTogether(t) {
		// Only a producer's last run is cut short, so a partition that was there from the start holds a whole one.
		run = min(run, rest.most)
	}
	if len(rest.amounts) < 2 {
		return run
	}
	switch least := slices.Min(rest.amounts); {
	case least == 0:
	case rest.most >= raggedRatio*least && s.most < s.total/2:
		// Every partition is in use, none dominates, and even the ordinary ones are far apart.
		run = max(run, turnRecords)
	case a.keys[t] != nil && s.count(s.isHot) == 1 && lead <= turnRecords:
		// They have no keys. librdkafka can spread its first records evenly and only then begin a run, so the
		// ordinary partitions say nothing about that.
	case len(rest.amounts) >= minWitnesses && !s.severe():
		run = max(min(run, scatterMargin*rest.scatter()), rest.scatter())
	case len(rest.amounts) >= minWitnesses, least >= minLumps*keyedLump && rest.most < run/2:
		// Runs would not leave so many so close together, nor several with only part of one.
		run = min(run, scatterMargin*rest.scatter())
	}
	return max(run, keyedLump)
}

// stickyRun returns how many records without keys a producer sends to one of a topic's partitions in a row.
func stickyRun(t *admin.Topic) float64 {
	if tookTurns(t) {
		return turnRecords
	}
	var bytes, records float64
	for _, p := range t.Active() {
		bytes, records = bytes+float64(p.Bytes), records+float64(p.Log.OnDisk())
	}
	if bytes == 0 {
		return stickyRecords
	}
	return min(stickyRecords, stickyBytes*records/bytes)
}

// beginnings returns the times of the partitions' first records, the earliest first.
func beginnings(t *admin.Topic) (firsts []time.Time) {
	for _, p := range t.Active() {
		if !p.Log.First.IsZero() {
			firsts = append(firsts, p.Log.First)
		}
	}
	slices.SortFunc(firsts, time.Time.Compare)
	return firsts
}

// beganTogether reports whether several partitions have records, and all took their first at once.
func beganTogether(t *admin.Topic) bool {
	firsts := beginnings(t)
	return len(firsts) > 1 && firsts[len(firsts)-1].Sub(firsts[0]) <= atOnce
}

// tookTurns reports whether several partitions began one after another, at the pace at which librdkafka moves on.
// Records with keys would have reached them all at once.
func tookTurns(t *admin.Topic) bool {
	firsts := beginnings(t)
	for i := 1; i < len(firsts); i++ {
		if gap := firsts[i].Sub(firsts[i-1]); gap < turn/2 || gap > 20*turn {
			return false
		}
	}
	return len(firsts) > luckyPartitions
}
