package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	// warmUp is the record that connects the producer before the clock starts.
	warmUp = 1
	// bufferBytes keeps five batches in flight, and no more than a slow link sends in a few seconds.
	bufferBytes   = 8 << 20
	bufferRecords = 200_000
	// sampleBytes is more than a codec looks back, so that cycling through it does not flatter one.
	sampleBytes = 8 << 20
	// lookBytes is how much is written between looks at the clock.
	lookBytes = 32 << 10
)

// sample returns made-up JSON events, which compress roughly as real ones do.
func sample(size int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	states := []string{"created", "paid", "packed", "shipped", "delivered", "returned"}
	text := make([]byte, 0, size+256)
	for len(text) < size {
		text = fmt.Appendf(text, `{"id":"%016x","customer":%d,"state":"%s","amount":%d,"currency":"EUR","time":%d}`,
			random.Uint64(), random.IntN(1e6), states[random.IntN(len(states))], random.IntN(1e5),
			1_700_000_000_000+random.Int64N(1e8))
	}
	return text
}

// bar shows a share, and redraws only when that has changed.
type bar struct {
	*render.ProgressBar
	percent int
}

func (r run) newBar(what string) *bar {
	return &bar{ProgressBar: r.out.NewProgressBar(what, 100), percent: -1}
}

func (b *bar) show(share float64) {
	if percent := int(100 * min(share, 1)); percent != b.percent {
		b.percent = percent
		b.Set(percent)
	}
}

// compression adds up the sizes of the batches before and after the codec.
type compression struct{ before, after atomic.Int64 }

func (c *compression) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.ProduceBatchMetrics) {
	c.before.Add(int64(batch.UncompressedBytes))
	c.after.Add(int64(batch.CompressedBytes))
}

func (r run) newProducer(sizes *compression) (*kgo.Client, error) {
	settings := r.conn.Settings.Producer
	idempotence := kgo.AllowIdempotentProduceCancellation() // or a lost broker would be waited for without limit
	if settings.NotIdempotent || r.Acks != kgo.AllISRAcks() {
		idempotence = kgo.DisableIdempotentWrite()
	}
	return r.conn.NewClient(slices.Concat([]kgo.Opt{
		kgo.DefaultProduceTopic(r.topic), kgo.RequiredAcks(r.Acks), idempotence,
		kgo.ProducerBatchCompression(r.Compression),
		kgo.ProducerBatchMaxBytes(int32(r.BatchBytes)), kgo.MaxBufferedBytes(max(bufferBytes, 2*r.BatchBytes)),
		kgo.MaxBufferedRecords(bufferRecords),
		kgo.RecordDeliveryTimeout(max(cmp.Or(settings.DeliveryTimeout, r.conn.Settings.Timeout), time.Second)),
		kgo.WithHooks(sizes),
	}, settings.Options)...)
}

// produce writes as fast as one producer can. The clock stops when the cluster has every record.
func (r run) produce(ctx context.Context) (pass Pass, ratio float64, err error) {
	var sizes compression
	producer, err := r.newProducer(&sizes)
	if err != nil {
		return pass, 0, err
	}
	defer producer.Close()
	ctx, cancel := context.WithTimeout(ctx, r.Duration+r.conn.Settings.Timeout)
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			abort(err)
		}
	}
	text := sample(sampleBytes + r.RecordBytes)
	producer.Produce(ctx, kgo.SliceRecord(text[:r.RecordBytes]), done)
	_ = producer.Flush(ctx) // it fails only when ctx has ended

	progress, start := r.newBar("written"), time.Now()
	defer progress.Close()
	most := max(1, r.MaxBytes/int64(r.RecordBytes))
	for share := 0.0; share < 1 && ctx.Err() == nil; progress.show(share) {
		for range min(int64(max(1, lookBytes/r.RecordBytes)), most-pass.Records) {
			pass.Records++
			from := int(pass.Records * int64(r.RecordBytes) % sampleBytes)
			producer.Produce(ctx, kgo.SliceRecord(text[from:from+r.RecordBytes]), done)
		}
		share = max(float64(time.Since(start))/float64(r.Duration), float64(pass.Records)/float64(most))
	}
	_ = producer.Flush(ctx)
	if ctx.Err() == nil && r.Acks == kgo.NoAck() {
		err = r.awaitEnd(ctx, warmUp+pass.Records)
	}
	pass.Elapsed = time.Since(start)
	return pass, max(1, float64(sizes.before.Load())/float64(max(1, sizes.after.Load()))),
		cmp.Or(context.Cause(ctx), err)
}

// awaitEnd stands in for acknowledgements.
func (r run) awaitEnd(ctx context.Context, end int64) error {
	for {
		ends, err := r.conn.Admin.ListEndOffsets(ctx, r.topic)
		if err != nil || ends[r.topic][0].Offset >= end {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// consume reads back what was written, for at most as long, and does nothing with it.
func (r run) consume(ctx context.Context, records int64) (pass Pass, err error) {
	consumer, err := r.conn.NewClient(slices.Concat(r.conn.Settings.Consumer.Options, []kgo.Opt{
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.topic: {0: kgo.NewOffset().At(warmUp)}}),
	})...)
	if err != nil {
		return pass, err
	}
	defer consumer.Close()
	progress, start := r.newBar("read"), time.Now()
	defer progress.Close()
	for share := 0.0; share < 1 || pass.Records == 0; progress.show(share) {
		waiting, cancel := r.conn.Bound(ctx)
		fetches := consumer.PollFetches(waiting)
		cancel()
		if err := fetches.Err(); err != nil {
			return pass, err
		}
		for record := range fetches.RecordsAll() {
			pass.Records++
			if len(record.Value) != r.RecordBytes {
				return pass, errors.New("it holds a record that was not written here; find what else writes to it")
			}
		}
		pass.Elapsed = time.Since(start)
		share = max(float64(pass.Elapsed)/float64(r.Duration), float64(pass.Records)/float64(records))
	}
	return pass, nil
}
