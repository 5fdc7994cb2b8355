package simulation

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"reflect"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

const (
	uploadPeriod = 1500 * time.Millisecond
	garbageDelay = 2 * time.Second
	eraseTime    = 24 * time.Second // half of it is left for six periods and the collector

	// maxStaleFlips is how many packs a node may still have in memory with a bit that flipped before the healing.
	maxStaleFlips = 8

	// firstValue gives the records that the world writes itself a prefix that can be searched for.
	firstValue = 0x7e57ab1e << 32
)

func tierSettings() map[string]string {
	ms := func(span time.Duration) string { return fmt.Sprint(span.Milliseconds()) }
	return map[string]string{
		"remote.storage.url": "s3://bucket/simulation", "remote.storage.upload.interval.ms": ms(uploadPeriod),
		"remote.storage.pack.bytes": "65536", "remote.storage.cache.bytes": "1048576",
		"remote.storage.garbage.delay.ms": ms(garbageDelay), "log.erase.max.ms": ms(eraseTime),
	}
}

// planBucketFaults adds to the other faults, and shifts none of them.
func (w *world) planBucketFaults() {
	rng := rand.New(rand.NewPCG(w.seed, 5))
	for at := time.Second; at < faultTime-time.Second; at += upTo(rng, 8*time.Second) {
		kind := oneOf(rng, (*world).hurtBucket, (*world).hurtBucket, (*world).hurtBucket, (*world).switchTiering)
		own := rand.New(rand.NewPCG(w.seed, rng.Uint64()))
		w.after(at, func() { kind(w, own) })
	}
}

func (w *world) hurtBucket(rng *rand.Rand) {
	hosts, span := oneOf(rng, w.hosts, []*host{w.victim(rng)}), upTo(rng, longestFault)
	faults := oneOf(rng,
		objecttest.Faults{Outage: true},
		objecttest.Faults{Latency: upTo(rng, 3*time.Second)},
		objecttest.Faults{
			Latency: 100 * time.Millisecond, Throttled: 0.1, LatePut: 0.1, LateBy: 3 * garbageDelay, CutListing: 0.3,
			CutGet: 0.1, FlippedGet: 0.1, PartialDelete: 0.3,
		})
	w.trace.add("BUCKET for %d nodes from n%d on, for %.2f: outage %t, latency %v, errors %t",
		len(hosts), hosts[0].id, span.Seconds(), faults.Outage, faults.Latency, faults.Throttled > 0)
	for _, h := range hosts {
		h.bucket.SetFaults(faults)
		w.after(span, func() { h.bucket.SetFaults(objecttest.Faults{}) })
	}
}

func (w *world) switchTiering(rng *rand.Rand) {
	p, on := oneOf(rng, w.partitions...), rng.IntN(4) > 0
	if p.isCompacted() {
		return
	}
	w.trace.add("TIERING of %s to %t", p.Topic, on)
	w.request(rng, func(ctx context.Context, c *controller.Controller) error {
		return c.AlterSettings(ctx, controller.TopicTarget(p.Topic), false,
			func(settings map[string]string) (map[string]string, error) {
				settings["remote.storage.enable"] = strconv.FormatBool(on)
				return settings, nil
			})
	})
}

// replay is one step of a consumer that reads old records, and now and then jumps.
func (w *world) replay(p *partition, next *kafka.Offset) {
	leader := w.someLeader(p, w.traffic)
	if leader == nil || p.isCompacted() || p.archivedTo <= p.deletedBefore {
		return
	}
	if *next < p.deletedBefore || *next >= p.archivedTo || w.traffic.IntN(20) == 0 {
		*next = p.deletedBefore + kafka.Offset(w.traffic.Int64N(int64(p.archivedTo-p.deletedBefore)))
	}
	query := log.Query{Offset: *next, MaxBytes: oneOf(w.traffic, 200, 2000, 1<<20), AtLeastOne: true}
	slice, err := leader.Read(p.in(w.image).LeaderEpoch, query)
	if errors.Is(err, kerr.OffsetOutOfRange) {
		w.failf("offset %d of %s is in the bucket, and is said to be out of range %+v", *next, p, slice.Bounds)
	}
	data, readErr := slice.Bytes()
	if err != nil || readErr != nil {
		return
	}
	var read view
	w.must(read.add(data))
	for i, e := range read.entries {
		if i == 0 && e.offset > *next || i > 0 && e.offset != read.entries[i-1].offset+1 {
			w.failf("a read of %s at %d has offset %d as its record %d", p, *next, e.offset, i)
		}
		if want, known := p.archived[e.offset]; known && want != e.record {
			w.failf("offset %d of %s is read as %v, but the bucket has had %v", e.offset, p, e.record, want)
		}
	}
	*next = slice.Next
}

// concludeTiering follows the replicas' convergence.
func (w *world) concludeTiering() {
	stopped := time.Now()
	w.await("a root has every record", func() error {
		if w.archive.restoresTo.Before(stopped) {
			return fmt.Errorf("the newest restores to %v before the last write", stopped.Sub(w.archive.restoresTo))
		}
		return nil
	})
	for _, p := range w.partitions {
		if !p.isCompacted() {
			w.compareKnowledge(p)
		}
	}
	w.checkErasure()
}

// knowledge is what a replica tells of its log, from its disk or from the bucket.
type knowledge struct {
	Entries   []entry
	Epochs    []kafka.Epoch // of each entry, by the log's list
	Aborts    map[kafka.Offset]kafka.ProducerID
	Producers []log.Producer
}

// compareKnowledge requires every replica to know what its leader does, however much of that it took from the bucket.
func (w *world) compareKnowledge(p *partition) {
	state := p.in(w.image)
	want := w.knowledgeOf(w.hosts[state.Leader], p)
	for _, node := range state.Replicas {
		if got := w.knowledgeOf(w.hosts[node], p); !reflect.DeepEqual(got, want) {
			got.Entries, want.Entries = nil, nil
			w.failf("n%d has other records of %s than its leader, or knows\n%v, and not\n%v", node, p, got, want)
		}
	}
}

func (w *world) knowledgeOf(h *host, p *partition) knowledge {
	id, _ := p.replicaOn(h.id, w.image)
	l, err := h.run.parts.Store.Log(id, nil, kafka.TimestampOf(time.Now()))
	w.must(err)
	defer l.Release()
	records, k := l.Records(), knowledge{Aborts: map[kafka.Offset]kafka.ProducerID{}}
	var read view
	for next, failures := p.deletedBefore, 0; next < records.Stable(); {
		query := log.Query{Offset: next, MaxBytes: 1 << 20, AtLeastOne: true, Committed: true, Waits: true}
		slice, err := records.Read(query)
		data, readErr := slice.Bytes()
		err = errors.Join(err, readErr)
		if errors.Is(err, log.ErrArchive) && failures < maxStaleFlips {
			failures++
			continue
		}
		w.must(errors.Join(err, read.add(data)))
		if slice.Next == next {
			w.failf("n%d reads nothing at offset %d of %s", h.id, next, p)
		}
		for _, a := range slice.Aborted {
			k.Aborts[a.First] = a.Producer
		}
		next = slice.Next
	}
	k.Entries = w.lasting(p, &read, p.deletedBefore)
	for _, e := range k.Entries {
		k.Epochs = append(k.Epochs, records.EpochAt(e.offset))
	}
	if p.deletedBefore == 0 { // or else a new replica may never have met a producer
		k.Producers, err = records.Producers(&log.Config{ProducerExpiryMs: time.Hour.Milliseconds()},
			kafka.TimestampOf(time.Now()))
		w.must(err)
	}
	for i := range k.Producers {
		k.Producers[i].LastTimestamp = 0 // after a marker it is the replica's own
	}
	return k
}

// checkErasure deletes some more records, and after the deadline searches every disk and the bucket.
func (w *world) checkErasure() {
	p := w.partitions[0]
	leader, err := w.hosts[p.in(w.image).Leader].run.parts.Replicas.Partition(p.Topic, p.Partition)
	w.must(err)
	p.deletedBefore = max(min(p.deletedBefore, p.archivedTo), p.archivedTo-kafka.Offset(w.traffic.IntN(30)))
	_, err = leader.DeleteBefore(p.deletedBefore)
	w.must(err)
	time.Sleep(eraseTime)
	w.settle()
	w.checkBucket()

	last := map[uint64]kafka.Offset{} // a retry of a deleted batch may have been stored again
	for offset, r := range p.archived {
		last[r.value] = max(last[r.value], offset)
	}
	tag := binary.BigEndian.AppendUint32(nil, firstValue>>32)
	search := func(where string, data []byte) {
		for at := bytes.Index(data, tag); at >= 0 && at+8 <= len(data); at = bytes.Index(data, tag) {
			if offset, had := last[binary.BigEndian.Uint64(data[at:])]; had && offset < p.deletedBefore {
				w.traceBucket(p)
				w.failf("%s still has offset %d of %s, which starts at %d", where, offset, p, p.deletedBefore)
			}
			data = data[at+1:]
		}
	}
	for _, key := range w.archive.bucket.Keys() {
		data, _ := w.archive.bucket.Bytes(key)
		search("the bucket's "+key, data)
	}
	for _, h := range w.hosts {
		names, err := h.disk.List(datafile.Folder)
		w.must(err)
		for _, name := range names {
			search(fmt.Sprintf("%s on n%d", name, h.id), w.readFile(h.disk, path.Join(datafile.Folder, name)))
		}
	}
}

// traceBucket tells what may have kept a record in the bucket.
func (w *world) traceBucket(p *partition) {
	head, _ := w.archive.current.Head(p.name())
	w.trace.add("the bucket has %s from %d, and the floor %#x", p, head.Start, w.image.Bucket().Floor)
	_ = w.archive.current.Packs(func(pack archive.Pack) { // they have been checked
		w.trace.add("%s: %+v", archive.Key(archive.Packs, pack.ID), pack)
	})
	for _, h := range w.serving() {
		for job, failure := range h.run.parts.Tier.Status().Failures {
			if failure.Err != nil {
				w.trace.add("n%d fails to %v: %v", h.id, tier.Job(job), failure.Err)
			}
		}
	}
}

func (w *world) readFile(disk *disktest.FS, name string) []byte {
	file, err := disk.Open(name)
	w.must(err)
	defer file.Close()
	size, err := file.Size()
	w.must(err)
	content := make([]byte, size)
	_, _ = file.ReadAt(content, 0) // what is not read holds no batch
	return content
}
