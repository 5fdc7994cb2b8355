package store

import (
	"testing"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
)

// The batches above the stored high watermark are read again at a start, and one of them is an abort marker.
func TestTheWatermarkWaitsForAMarkerThatIsDamaged(t *testing.T) {
	scenario(t, func(r *rig) {
		l := r.log(0)
		end := func(commit bool) {
			m := kafka.Marker{Producer: 7, Commit: commit}
			b, err := batch.NewMarker(m, r.now)
			r.must(err)
			_, err = l.AppendMarker(&b, m, 0, &r.policy, r.now)
			r.must(err)
			_, err = r.journal.Sync()
			r.must(err)
		}
		write := func(seq kafka.Sequence) {
			b := r.accept(batch.NewBuilder(batch.None).From(7, 0, seq).InTransaction().Add(r.now, nil, []byte("x")))
			_, err := l.AppendGuarded(b, kafka.VerificationGuard{Verification: kafka.Waived}, 0, &r.policy, r.now)
			r.must(err)
		}
		write(0)
		end(false)
		good, err := r.Offer(replicaID(0), log.Need{From: 1, To: 2})
		r.must(err)
		r.close()
		name := datafile.FirstJournal.Name()
		data := string(r.readFile(name))
		for i := range data {
			if data[i:min(i+len(good.Data), len(data))] == string(good.Data) {
				r.flip(name, int64(i+len(good.Data)-2))
			}
		}
		r.open()
		r.policies = func(ReplicaID) *log.Config { return &r.policy }
		l = r.log(0)
		_, _, err = l.AdvanceHighWatermark(2, r.now)
		r.must(err)
		h := Healing{Donors: []log.Donor{func(log.Need) (log.Offer, bool) { return good, true }}}
		r.must(r.Heal(replicaID(0), &h))
		write(1)
		end(true)
		_, _, err = l.AdvanceHighWatermark(4, r.now)
		r.must(err)
		got, err := consumeCommitted(l.Records(), 0, 1<<20)
		if err != nil || len(got) != 1 || got[0] != 2 {
			t.Errorf("read_committed got %v, %v; want [2]", got, err)
		}
	})
}
