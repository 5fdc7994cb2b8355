package simulation

import (
	"bytes"
	"slices"
	"sort"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

// bucketCheckTime spaces out the checks. What is wrong in a bucket stays so for garbageDelay at least.
const bucketCheckTime = 400 * time.Millisecond

// observer reads the bucket as a restore would, and meets no fault.
type observer struct {
	bucket  *objecttest.Store
	mirror  *archive.Mirror
	checked time.Time

	current, ofRoot *archive.Catalogue
	root            archive.RootName // the newest
	restoresTo      time.Time
	extents         map[extentName][]byte // the batches of those that have been read
}

type extentName struct {
	archive.Partition
	pack metadata.ObjectID
	end  kafka.Offset
}

// milestone is how far a partition was seen to be committed at some time.
type milestone struct {
	at  time.Time
	end kafka.Offset
}

func (p *partition) name() archive.Partition {
	return archive.Partition{Topic: p.topicID, Number: p.Partition}
}

func (w *world) connectBucket() {
	o := &observer{bucket: objecttest.New(w.seed), extents: map[extentName][]byte{}}
	var err error
	o.mirror, err = archive.NewMirror(disktest.New(), o.bucket)
	w.must(err)
	w.archive = o
	for _, h := range w.hosts {
		h.bucket = o.bucket.Client()
	}
}

// observeBucket follows each check of the replicas.
func (w *world) observeBucket() {
	for _, p := range w.partitions {
		if n := len(p.milestones); n == 0 || p.milestones[n-1].end < p.committedEnd {
			p.milestones = append(p.milestones, milestone{time.Now(), p.committedEnd})
		}
	}
	if time.Since(w.archive.checked) >= bucketCheckTime {
		w.checkBucket()
	}
}

func (w *world) checkBucket() {
	o := w.archive
	o.checked = time.Now()
	if o.current == nil || !slices.Equal(o.current.Bucket.Tables, w.image.Bucket().Tables) {
		w.reopen(&o.current, w.image)
		for _, p := range w.partitions {
			w.checkArchive(p)
		}
	}
	for _, p := range w.partitions {
		w.checkAgainstArchive(p)
	}
	w.checkNewestRoot()
	keys := o.bucket.Keys()
	w.checkExistence("the metadata", o.current, keys)
	if o.ofRoot != nil {
		w.checkExistence(o.root.Key(), o.ofRoot, keys)
	}
}

func (w *world) reopen(c **archive.Catalogue, image *metadata.Image) {
	next, err := w.archive.mirror.Open(w.t.Context(), image.Bucket())
	w.must(err)
	if *c != nil {
		(*c).Release()
	}
	*c = next
}

func (w *world) checkExistence(namer string, c *archive.Catalogue, keys []string) {
	want := func(key string) {
		if _, exists := slices.BinarySearch(keys, key); !exists {
			w.failf("%s names %s, which the bucket lacks", namer, key)
		}
	}
	for _, t := range c.Bucket.Tables {
		want(archive.Key(archive.Tables, t.ID))
	}
	w.must(c.Packs(func(p archive.Pack) { want(archive.Key(archive.Packs, p.ID)) }))
}

// checkArchive requires a partition's extents to have each committed record within its head once, and no other.
func (w *world) checkArchive(p *partition) {
	c := w.archive.current
	head, err := c.Head(p.name())
	w.must(err)
	if head.End < p.archivedTo || head.Start > p.deletedBefore {
		w.failf("the bucket had %s from %d to %d, and now has it from %d to %d",
			p, p.deletedBefore, p.archivedTo, head.Start, head.End)
	}
	p.archivedTo = head.End

	var batches [][]byte
	reached, known := head.Start, len(w.archive.extents)
	w.must(c.Extents(p.name(), &head, head.Start, func(e archive.Extent) bool {
		base, end := e.Offsets()
		if base < reached && len(batches) > 0 || base > reached && !p.isCompacted() {
			w.failf("the bucket's extents of %s reach %d, and go on from %d", p, reached, base)
		}
		batches, reached = append(batches, w.batchesOf(p, &e)), end
		return true
	}))
	if reached != head.End {
		w.failf("the bucket's extents of %s end at %d, and its head at %d", p, reached, head.End)
	}
	if len(w.archive.extents) > known {
		var v view
		w.must(v.add(slices.Concat(batches...)))
		w.checkArchivedRecords(p, &v, head.Start)
	}
}

func (w *world) batchesOf(p *partition, e *archive.Extent) []byte {
	base, end := e.Offsets()
	o, name := w.archive, extentName{p.name(), e.Pack, end}
	if o.extents[name] == nil {
		_, err := o.current.Pack(e.Pack)
		w.must(err)
		pack, _ := o.bucket.Bytes(archive.Key(archive.Packs, e.Pack))
		e.Object = bytes.NewReader(pack)
		index, err := e.Index(base)
		w.must(err)
		o.extents[name] = make([]byte, index.Bytes())
		w.must(log.Piece{Index: index, Object: e.Object}.Read(o.extents[name]))
	}
	return o.extents[name]
}

func (w *world) checkArchivedRecords(p *partition, v *view, start kafka.Offset) {
	for offset := start; offset < p.archivedTo; offset++ {
		got, held := v.at(offset)
		earlier, had := p.archived[offset]
		want, known := p.committed[offset]
		switch {
		case held && had && got.record != earlier:
			w.failf("the bucket had %v at offset %d of %s, and now has %v", earlier, offset, p, got.record)
		case held && !had:
			p.archived[offset] = got.record
			w.commit(p, offset, got.record, "the bucket")
		case !held && (!p.isCompacted() || known && !w.mayDrop(p, v, offset, want)):
			w.failf("the bucket has %s up to %d, but not its offset %d", p, p.archivedTo, offset)
		}
	}
}

// checkAgainstArchive requires that no replica has let go of more than the bucket has, and that the bucket has won.
func (w *world) checkAgainstArchive(p *partition) {
	for _, h := range w.serving() {
		image := h.run.parts.Quorum.Image()
		id, _ := p.replicaOn(h.id, image)
		v := h.run.views[id]
		if v == nil || h.run.stopping || slices.Contains(h.flipped, id) {
			continue
		}
		if v.localStart > max(v.Start, p.archivedTo) {
			w.failf("n%d has let go of %s below %d, but the bucket ends at %d", h.id, p, v.localStart, p.archivedTo)
		}
		if w.budget != anyLoss || image.Index() < w.image.Index() || p.in(image).Leader != h.id ||
			image.Bucket().Doubted(h.id, p.topicID) {
			continue
		}
		if v.End < p.archivedTo {
			w.failf("n%d leads %s with %+v, but the bucket ends at %d", h.id, p, v.Bounds, p.archivedTo)
		}
		for _, e := range v.entries {
			if want, had := p.archived[e.offset]; had && e.offset >= p.deletedBefore && e.record != want {
				w.failf("n%d leads %s with %v at offset %d, but the bucket has %v", h.id, p, e.record, e.offset, want)
			}
		}
	}
}

// checkNewestRoot holds it to every record that was committed before the time that it names.
func (w *world) checkNewestRoot() {
	o := w.archive
	roots, err := archive.Roots(w.t.Context(), o.bucket)
	w.must(err)
	if len(roots) == 0 || roots[len(roots)-1] == o.root {
		return
	}
	o.root = roots[len(roots)-1]
	root, err := o.root.Get(w.t.Context(), o.bucket)
	w.must(err)
	w.reopen(&o.ofRoot, root.Image)
	o.restoresTo = root.RestoresTo
	for _, p := range w.partitions {
		n := sort.Search(len(p.milestones), func(i int) bool { return !p.milestones[i].at.Before(root.RestoresTo) })
		head, err := o.ofRoot.Head(p.name())
		w.must(err)
		if n > 0 && w.budget != anyLoss && head.End < p.milestones[n-1].end {
			w.failf("%s restores to %.2f s, when %s was committed to %d, but has it only to %d",
				o.root.Key(), root.RestoresTo.Sub(w.trace.began).Seconds(), p, p.milestones[n-1].end, head.End)
		}
	}
}
