package store

import (
	"testing"

	"github.com/partita-log/partita/internal/storage/log"
)

func TestRepairFollowsAnAdoption(t *testing.T) {
	for name, harm := range map[string]string{"with rows": repairFolder, "without": ""} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.use(0, func(l *Log) { r.commit(l, 100) })
				r.must(r.checkpoint())
				r.use(0, func(l *Log) {
					r.must(l.Adopt(log.ArchiveHead{Start: 5, End: 50}, r.now))
					r.commit(l, 100)
				})
				r.abandon(r.fs.Kill())
				if harm != "" {
					r.must(r.fs.MkdirAll(harm))
				} else {
					r.must(r.fs.Remove(manifestFile))
				}
				_, err := Repair(t.Context(), r.fs, func(ReplicaID) BucketCopy { return BucketCopy{Tiered: true} })
				r.must(err)
				r.open()
				r.use(0, func(l *Log) {
					bounds, err := l.Records().Bounds()
					r.must(err)
					if local := l.Records().LocalStart(); bounds.Start != 5 || local != 50 || bounds.End != 51 {
						t.Errorf("got %+v, of which the log has what follows %d", bounds, local)
					}
				})
			})
		})
	}
}
