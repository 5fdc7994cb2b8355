package producer

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/text/transform"

	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const readBufferBytes = 64 << 10

// feed hands the input's records to the sender, in a goroutine that may have to be left behind:
// nothing ends a read from a terminal or a pipe.
//
// That goroutine holds the sender's lock except while it waits, so a record costs no locking.
type feed struct {
	*Producer
	reading context.Context // ends with an interruption, or when a record fails
	input   io.Reader

	records     recordReader
	partitioner *partitioner
	now         time.Time // is taken once for all the lines that arrive together
	waiting     bool      // for input
	oldNoted    bool
}

// run returns once the input has ended, a line is bad or reading has ended. Nothing is sent after that.
func (f *feed) run() error {
	var input io.Reader = f
	if f.options.Format.Envelopes {
		input = transform.NewReader(f, asUTF8())
	}
	lines := lineReader{
		input: bufio.NewReaderSize(input, readBufferBytes), maxBytes: f.options.Format.maxLineBytes(f.topic.batchBytes),
	}
	f.records = recordReader{lines: lines, format: f.options.Format, partitions: len(f.topic.layout.leaders)}
	f.partitioner = newPartitioner(f.options.Placement)
	done := make(chan error, 1)
	go func() {
		f.sender.mu.Lock()
		defer f.sender.mu.Unlock()
		done <- f.sendAll()
	}()
	select {
	case err := <-done:
		return err
	case <-f.reading.Done():
	}
	if err := f.abandon(); err != nil {
		return err
	}
	return <-done
}

// abandon returns nil if the goroutine will end by itself.
func (f *feed) abandon() error {
	f.sender.mu.Lock()
	defer f.sender.mu.Unlock()
	if !f.waiting {
		return nil
	}
	return f.records.lines.stopped(ErrInterrupted)
}

func (f *feed) Read(into []byte) (n int, err error) {
	if f.reading.Err() == nil {
		f.waiting = true
		f.sender.mu.Unlock()
		n, err = f.input.Read(into)
		f.sender.mu.Lock()
	}
	if f.reading.Err() != nil {
		return 0, ErrInterrupted
	}
	f.waiting, f.now = false, time.Now()
	return n, err
}

func (f *feed) sendAll() error {
	var r record
	for {
		err := f.records.next(&r)
		if err == nil && f.sender.awaitTurn() {
			f.now = time.Now()
		}
		if f.sender.outcome.err != nil {
			return nil //nolint:nilerr // that failure is the one to report
		} else if err != nil {
			return f.conclude(err)
		}
		if f.options.Format.Envelopes {
			if err := f.checkEnvelope(&r); err != nil {
				return err
			}
		}
		f.sender.add(f.place(&r), &r, f.records.lines.number, f.now)
	}
}

func (f *feed) place(r *record) int32 {
	switch {
	case f.options.Partition != nil:
		return *f.options.Partition
	case f.options.Format.KeepPartition:
		return r.partition
	}
	return f.partitioner.partition(r.key, &f.sender.layout)
}

func (f *feed) conclude(err error) error {
	if f.records.lines.endsInReturns() && !errors.Is(err, errTooLong) && f.reading.Err() == nil {
		f.out.Note("the input's lines end in CR alone, so they were read as one: %s", bareReturnsRemedy)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return f.records.explain(err)
}

// checkEnvelope leaves it to the broker to judge a record that may just fit, since it has fitted where it comes from.
func (f *feed) checkEnvelope(r *record) error {
	line, limit := f.records.lines.number, f.topic.batchBytes
	if size := r.contentBytes(); size > maxBatchBytes || size > limit && f.options.Compression == batch.None {
		return render.Invalid("line %d is a record of %d bytes, and at most %d fit; try --compression zstd, "+
			"or raise the topic's max.message.bytes with `partita topic config`", line, size, limit)
	}
	expires := r.timestamp != nil && *r.timestamp >= 0 && f.topic.retentionMillis >= 0
	if expires && !f.oldNoted && f.now.UnixMilli()-int64(*r.timestamp) > f.topic.retentionMillis {
		f.oldNoted = true
		f.out.Note("the timestamp of line %d is older than the topic's retention.ms, so such records may be "+
			"deleted at once; raise that with `partita topic config`, or take \"timestamp\" out of the input", line)
	}
	return nil
}
