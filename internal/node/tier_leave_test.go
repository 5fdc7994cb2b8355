package node_test

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
	"github.com/partita-log/partita/internal/storage/store"
)

func TestAClusterChangesItsBucketOneNodeAtATime(t *testing.T) {
	withBucket(t, 3, nil, func(t *testing.T, c *tiered) {
		offloaded := c.nodes[1].createOn("offloaded", 1)
		c.live().configure(offloaded, "remote.storage.enable", "true")
		c.live().configure(offloaded, "local.retention.ms", "1000")
		c.nodes[1].writeAll(offloaded, "only there")
		c.create(3, "remote.storage.enable=true")
		all := numbered("a", 0, 100)
		c.put(c.producer(), 1, all)
		time.Sleep(settled)

		old, first := c.bucket, c.nodes[0]
		c.bucket = objecttest.New(2)
		first.kill()
		first.bucket = c.bucket.Client()
		first.wantRefusedStart("give that up with --leave-bucket")
		first.options.LeaveBucket = true
		first.wantRefusedStart("only it has the older records of offloaded;")
		testutil.Equal(t, c.live().Parts().Tier.Status().Disowned, false)

		c.live().delete(offloaded)
		startAll(t, first)
		time.Sleep(settled)
		kept := old.Keys()
		c.nodes[1].kill()
		c.nodes[1].wantRefusedStart("this cluster has left")
		for _, s := range []*simulated{c.nodes[1], c.nodes[2], first} { // the first still has the flag
			s.kill()
			s.bucket = c.bucket.Client()
			startAll(t, s)
			time.Sleep(settled)
		}
		time.Sleep(patience)
		wantList(t, old.Keys(), kept...)
		c.restore(0)
		c.wantValues(c.values(1, 0), all)
	})
}

func TestAClusterGivesUpItsBucket(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1, "remote.storage.enable=true")
		c.put(c.producer(), 0, []string{"a"})
		time.Sleep(settled)
		s := c.live()
		s.kill()
		s.options = simulate(t, s.network, 0).options
		for _, s.options.LeaveBucket = range []bool{true, false} {
			startAll(t, s)
			wantList(t, c.values(0, 0), "a")
			s.kill()
		}
	})
}

// copyOf is a backup of a stopped node's files. Its tables are copied as such, since they are no files here.
func copyOf(t *testing.T, files *disktest.FS) *disktest.FS {
	backup := disktest.New()
	names := []string{"partita.id", "metadata.db", "manifest.db"}
	for _, folder := range []string{"data", "tables"} {
		testutil.Must(t, backup.MkdirAll(folder))
		for _, name := range testutil.Get(files.List(folder)) {
			names = append(names, folder+"/"+name)
		}
	}
	for _, name := range names {
		testutil.Must(t, copyFile(files, backup, name))
	}
	testutil.Must(t, backup.Sync("data", "tables", "."))
	return backup
}

func copyFile(from, to disk.FS, name string) error {
	if name == "metadata.db" || name == "manifest.db" {
		return testutil.Get(from.OpenTable(name)).View(func(r disk.Reader) error {
			return testutil.Get(to.OpenTable(name)).Update(func(w disk.Writer) error { return r.Scan(nil, w.Put) })
		})
	}
	source, target := testutil.Get(from.Open(name)), testutil.Get(to.Create(name))
	_, err := io.Copy(io.NewOffsetWriter(target, 0), io.NewSectionReader(source, 0, testutil.Get(source.Size())))
	return errors.Join(err, target.Sync(), source.Close(), target.Close())
}

func TestOldDirectoriesReclaimTheBucket(t *testing.T) {
	for name, delay := range map[string]string{"complete": "600000", "collected": "4000"} {
		t.Run(name, func(t *testing.T) {
			withBucket(t, 1, []string{"remote.storage.garbage.delay.ms=" + delay}, func(t *testing.T, c *tiered) {
				c.create(1, tieredTopic...)
				s := c.live()
				c.put(c.producer(), 0, []string{"a"})
				time.Sleep(settled)
				s.kill()
				backup := copyOf(t, s.files)
				startAll(t, s)
				c.put(c.producer(), 0, []string{"lost"})
				s.delete(c.topic)
				time.Sleep(patience)
				s.kill()

				s.files = backup
				startAll(t, s)
				testutil.Equal(t, s.Parts().Tier.Status().Disowned, true)
				s.kill()
				s.options.ReclaimBucket = true
				if name == "collected" {
					s.wantRefusedStart("restore from it on empty directories")
					testutil.Equal(t, testutil.Get(archive.FindOwner(t.Context(), c.bucket)).Incarnation, 1)
					return
				}
				startAll(t, s)
				c.put(c.producer(), 0, []string{"b"})
				time.Sleep(settled)
				c.restore(0)
				wantList(t, c.values(0, 0), "a", "b")
			})
		})
	}
}

func TestAStaleSurvivorMustReclaimTheBucket(t *testing.T) {
	withBucket(t, 3, []string{"remote.storage.garbage.delay.ms=600000"}, func(t *testing.T, c *tiered) {
		c.topic = c.nodes[2].createOn(c.name, 2, 0, 1)
		c.put(c.producer(), 0, []string{"a"})
		time.Sleep(settled)
		survivor := c.nodes[2]
		survivor.kill()
		time.Sleep(patience)
		c.nodes[0].kill()
		c.nodes[1].kill()

		survivor.options.RecoverQuorum = true
		startAll(t, survivor)
		testutil.Equal(t, survivor.Parts().Tier.Status().Disowned, true)
		survivor.kill()
		survivor.options.RecoverQuorum, survivor.options.ReclaimBucket = false, true
		startAll(t, survivor)
		time.Sleep(settled)
		testutil.Equal(t, survivor.Parts().Tier.Status().Disowned, false)
		roots := testutil.Get(archive.Roots(t.Context(), c.bucket))
		testutil.Equal(t, roots[len(roots)-1].Incarnation, 2)
	})
}

func TestRepairKeepsWhatOnlyTheBucketHas(t *testing.T) {
	for _, name := range []string{"rows kept", "rows lost", "rows and heads lost"} {
		t.Run(name, func(t *testing.T) {
			withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
				c.create(1, tieredTopic...)
				s, all := c.live(), numbered("a", 0, 120)
				c.put(c.producer(), 0, all[:100])
				time.Sleep(patience)
				s.bucket.SetFaults(objecttest.Faults{Outage: true})
				c.put(c.producer(), 0, all[100:])
				time.Sleep(settled)
				testutil.Equal(t, c.lookUp(0, -4), "100")
				known := store.BucketCopy{Tiered: true, Head: new(testutil.Get(s.Parts().Tier.Head(c.id, 0)))}
				s.kill()

				if name == "rows kept" {
					testutil.Must(t, s.files.MkdirAll("repairing")) // as if one had been interrupted
				} else {
					testutil.Must(t, s.files.Remove("tables"))
				}
				if name == "rows and heads lost" {
					known.Head = nil
				}
				repaired := testutil.Get(store.Repair(t.Context(), s.files, func(store.ReplicaID) store.BucketCopy {
					return known
				}))
				rebuilt := slices.ContainsFunc(repaired.Doubted, func(l store.RepairedLog) bool { return l.Rebuilt })
				testutil.Equal(t, rebuilt, name != "rows kept")
				s.bucket.SetFaults(objecttest.Faults{})
				startAll(t, s)
				time.Sleep(patience)
				c.wantValues(c.values(0, 0), all)
			})
		})
	}
}
