package source

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/tools/admin"
)

// The limits of one page of records. A batch comes and is inflated whole, so the last may overdraw a budget.
const (
	PageRecords   = 50
	maxKeyBytes   = 256 // also of a header's name and value
	maxValueBytes = 4 << 10
	maxHeaders    = 16

	fetchBytes    = 512 << 10
	fetchedBudget = 8 << 20
	inflateBudget = 32 << 20
	readCommitted = 1
)

// Excerpt is the start of a key or a value.
type Excerpt struct {
	Bytes []byte // nil for null
	Size  int    // of the whole
}

func excerpt(data []byte, most int) Excerpt {
	return Excerpt{bytes.Clone(data[:min(len(data), most)]), len(data)}
}

// Header is one of a record's headers.
type Header struct{ Name, Value Excerpt }

// Record is as much of a record as a page shows.
type Record struct {
	Offset      kafka.Offset
	Timestamp   kafka.Timestamp
	Key, Value  Excerpt
	Headers     []Header
	MoreHeaders int
	Aborted     bool
}

// Page is records in the order of the log.
type Page struct {
	Records []Record
	Next    kafka.Offset // the first that was not looked at

	end      kafka.Offset
	inflated int
}

func (p *Page) done() bool {
	return p.Next >= p.end || len(p.Records) == PageRecords || p.inflated >= inflateBudget
}

// Records reads a page from an offset towards the last stable one. The partition must have its Log.
func (s *Source) Records(ctx context.Context, t *admin.Topic, p *admin.Partition, from kafka.Offset) (*Page, error) {
	page := &Page{Next: from, end: p.Log.Stable}
	for fetched := 0; ; {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition = p.Number
		wanted.FetchOffset = int64(page.Next)
		wanted.PartitionMaxBytes = fetchBytes
		request := kmsg.NewPtrFetchRequest()
		request.IsolationLevel, request.MaxBytes = readCommitted, fetchBytes
		request.Topics = []kmsg.FetchRequestTopic{
			{Topic: t.Name, TopicID: t.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
		}
		reply, err := request.RequestWith(ctx, s.client.Broker(int(p.Leader)))
		if err != nil {
			return nil, err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 { // as when the visitor is over a quota
			return nil, cmp.Or(kerr.ErrorForCode(reply.ErrorCode), error(kerr.ThrottlingQuotaExceeded))
		}
		answer, before := &reply.Topics[0].Partitions[0], page.Next
		if err := cmp.Or(kerr.ErrorForCode(answer.ErrorCode), page.add(answer)); err != nil {
			return nil, err
		}
		fetched += len(answer.RecordBatches)
		if page.done() || page.Next == before || fetched >= fetchedBudget {
			return page, nil
		}
	}
}

// add takes records from a reply until the page is done.
func (p *Page) add(answer *kmsg.FetchResponseTopicPartition) error {
	aborts := answer.AbortedTransactions
	for data := answer.RecordBatches; !p.done(); {
		h, err := batch.ParseHeader(data)
		if err != nil || h.Size > len(data) {
			return nil //nolint:nilerr // a reply may end anywhere in a batch
		}
		whole, next := data[:h.Size], h.End()
		data = data[h.Size:]
		abort := slices.IndexFunc(aborts, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
			return kafka.ProducerID(a.ProducerID) == h.Producer && kafka.Offset(a.FirstOffset) < h.End()
		})
		if h.Attributes.Has(batch.Control) {
			if abort >= 0 {
				aborts = slices.Delete(aborts, abort, abort+1)
			}
			p.Next = max(p.Next, next)
			continue
		}
		err = batch.Each(&h, whole, func(r *batch.Record) bool {
			if r.Offset >= p.Next && (len(p.Records) == PageRecords || r.Offset >= p.end) {
				next = r.Offset
				return false
			}
			p.inflated += len(r.Key) + len(r.Value)
			if r.Offset >= p.Next {
				p.take(r, abort >= 0 && h.Attributes.Has(batch.Transactional))
			}
			return true
		})
		if err != nil {
			return err
		}
		p.Next = max(p.Next, next)
	}
	return nil
}

func (p *Page) take(r *batch.Record, aborted bool) {
	record := Record{
		Offset: r.Offset, Timestamp: r.Timestamp, Key: excerpt(r.Key, maxKeyBytes),
		Value: excerpt(r.Value, maxValueBytes), Aborted: aborted,
	}
	for name, value := range r.Headers() {
		p.inflated += 2 + len(name) + len(value)
		if len(record.Headers) == maxHeaders {
			record.MoreHeaders++
		} else {
			record.Headers = append(record.Headers, Header{excerpt(name, maxKeyBytes), excerpt(value, maxKeyBytes)})
		}
	}
	p.Records = append(p.Records, record)
}
