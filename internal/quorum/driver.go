package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/disk"
	"github.com/partita-log/partita/internal/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

// fullRetryInterval is how often a write that found no space is tried again.
const fullRetryInterval = 500 * time.Millisecond

var errFull = kafka.Errorf(kerr.KafkaStorageError, "the broker's disk is full, so the change was not made; free some space there and try again")

type proposal struct {
	data    []byte
	outcome chan error // has room for the one answer
}

// driver owns the Raft state machine. Only its view may be used by other goroutines.
type driver struct {
	view
	options  Options
	log      *raftLog
	raft     *raft.RawNode
	announce func(metadata.Delta)
	applied  uint64                  // the index of the last entry applied, with or without effect
	waiting  map[uint64]chan<- error // proposers, by the index of their entry
	stalled  *raft.Ready             // taken from Raft, but the disk had no room for it
}

// startDriver wins the election, which commits the whole log, and announces the image at its end.
func startDriver(options Options, log *raftLog) (*driver, error) {
	snapshot, err := log.cache.Snapshot()
	if err != nil {
		return nil, err
	}
	if voters := snapshot.GetMetadata().GetConfState().GetVoters(); !slices.Equal(voters, []uint64{options.RaftID}) {
		return nil, fmt.Errorf("%s belongs to another data directory or to a cluster of several nodes; restore the file that was made in this directory", log.path)
	}
	image, err := metadata.DecodeSnapshot(snapshot.GetData())
	if err != nil {
		return nil, log.unreadable(err)
	}
	node, err := raft.NewRawNode(raftConfig(options, log))
	if err != nil {
		return nil, err
	}
	d := &driver{options: options, log: log, raft: node, announce: func(metadata.Delta) {}, waiting: map[uint64]chan<- error{}}
	d.image.Store(image)
	if err := node.Campaign(); err != nil {
		return nil, err
	}
	if err := d.advance(); err != nil {
		return nil, err
	}
	if d.stalled != nil {
		return nil, fmt.Errorf("the disk that holds %s is full; free some space there and start again", log.path)
	}
	d.announce = options.OnDelta
	d.announce(metadata.Diff(metadata.Empty(), d.image.Load()))
	return d, nil
}

// run serves proposals until ctx ends, or until a fault, which it returns.
func (d *driver) run(ctx context.Context, proposals <-chan proposal) error {
	for {
		var retry <-chan time.Time
		if d.stalled != nil {
			retry = time.After(fullRetryInterval)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-retry:
			if err := d.advance(); err != nil {
				return err
			}
		case p := <-proposals:
			if err := d.propose(p); err != nil {
				return err
			}
		}
	}
}

// propose takes one entry through Raft. Behind a write that still finds no
// space it refuses at once, so that at most one proposer is ever left in doubt.
func (d *driver) propose(p proposal) error {
	if err := d.advance(); err != nil {
		return err
	}
	if d.stalled != nil {
		p.outcome <- errFull
		return nil
	}
	if err := d.raft.Propose(p.data); err != nil {
		return fmt.Errorf("propose a metadata entry: %w", err)
	}
	d.waiting[d.log.lastIndex()+1] = p.outcome
	return d.advance()
}

// advance does all that Raft asks for, or stalls on a full disk.
func (d *driver) advance() error {
	for d.stalled != nil || d.raft.HasReady() {
		ready, saved, err := d.saveNext()
		if err != nil || !saved {
			return err
		}
		if err := d.applyAll(ready.CommittedEntries); err != nil {
			return err
		}
		d.raft.Advance(ready)
	}
	return d.compact()
}

// saveNext stores the stalled Ready, or else Raft's next, and reports whether the disk had room.
func (d *driver) saveNext() (ready raft.Ready, saved bool, err error) {
	wasStalled := d.stalled != nil
	if wasStalled {
		ready, d.stalled = *d.stalled, nil
	} else {
		ready = d.raft.Ready()
	}
	if err = d.log.save(ready); disk.IsFull(err) {
		d.options.OnFull()
		err = d.log.save(ready)
	}
	if disk.IsFull(err) {
		if !wasStalled {
			d.options.Logger.Error("the disk is full; topics and settings cannot change until some space is freed", "file", d.log.path)
		}
		d.stalled = &ready
		return ready, false, nil
	}
	return ready, err == nil, err
}

func (d *driver) applyAll(committed []*raftpb.Entry) error {
	if len(committed) == 0 {
		return nil
	}
	applying := make(chan struct{})
	d.applying.Store(&applying)
	for _, entry := range committed {
		outcome := d.apply(entry)
		if outcome != nil && !errors.Is(outcome, metadata.ErrStale) {
			return d.log.unreadable(fmt.Errorf("entry %d: %w", entry.GetIndex(), outcome))
		}
		d.applied = entry.GetIndex()
		if proposer, ok := d.waiting[d.applied]; ok {
			delete(d.waiting, d.applied)
			proposer <- outcome
		}
	}
	d.applying.Store(nil)
	close(applying)
	return nil
}

func (d *driver) apply(committed *raftpb.Entry) error {
	if committed.GetType() != raftpb.EntryNormal {
		return fmt.Errorf("a change of members was %w", envelope.ErrUnknown)
	}
	if len(committed.GetData()) == 0 { // each new leader commits an empty entry
		return nil
	}
	delta, err := step(d.image.Load(), metadata.Index(committed.GetIndex()), committed.GetData())
	if err != nil {
		return err
	}
	d.announce(delta)
	d.image.Store(delta.After)
	return nil
}

func step(image *metadata.Image, index metadata.Index, encoded []byte) (metadata.Delta, error) {
	entry, err := metadata.DecodeEntry(encoded)
	if err != nil {
		return metadata.Delta{}, err
	}
	return image.Apply(index, entry)
}

// compact replaces the applied log with a snapshot when that is due. On a full
// disk it can wait, and leaves the node's reserve to the writes that cannot.
func (d *driver) compact() error {
	if !d.log.snapshotDue() {
		return nil
	}
	if err := d.log.compact(d.applied, d.image.Load().Snapshot()); !disk.IsFull(err) {
		return err
	}
	return nil
}
