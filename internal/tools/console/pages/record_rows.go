package pages

import (
	"bytes"
	"context"
	"net/url"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/records"
	"github.com/partita-log/partita/internal/tools/schema"
)

// portion is how much a page shows of each record.
type portion struct{ keyBytes, valueBytes, headers, headerBytes int }

var listed = portion{keyBytes: listedKeyBytes, valueBytes: 4 << 10, headers: 16, headerBytes: listedKeyBytes}

const (
	// maxUndecodedBytes bounds the keys and values of one page that wait for the registry.
	maxUndecodedBytes = 16 << 20
	decodeTimeout     = 4 * time.Second
	// maxLinkedKeyBytes keeps a link within what the HTTP port takes.
	maxLinkedKeyBytes = 1 << 10
)

// recordRow is the view of one record.
type recordRow struct {
	Topic          string
	Partition      int32
	Offset         kafka.Offset
	Timestamp      kafka.Timestamp
	Aborted, Asked bool
	Key, Value     shown
	FindKey        string // the address of a search; empty for a null key
	Headers        []headerRow
	MoreHeaders    int
}

type headerRow struct{ Name, Value shown }

// recordTable is the view of the template record-table.
type recordTable struct {
	Rows                 []*recordRow
	ByTopic, ByPartition bool // its rows may differ in that

	portion        portion
	registry       *schema.Registry
	undecoded      []func(context.Context)
	undecodedBytes int
}

// add keeps nothing of the record, and waits for nothing. What needs the registry is left to decode.
func (t *recordTable) add(r *records.Record) {
	row := &recordRow{
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp, Aborted: r.Aborted,
		FindKey: findKey(r.Topic, r.Key), MoreHeaders: max(len(r.Headers)-t.portion.headers, 0),
	}
	t.spell(&row.Key, r.Key, t.portion.keyBytes, showKey)
	t.spell(&row.Value, r.Value, t.portion.valueBytes, showValue)
	for _, h := range r.Headers[:len(r.Headers)-row.MoreHeaders] {
		row.Headers = append(row.Headers, headerRow{
			show(h.Name, t.portion.headerBytes, inLines), show(h.Value, t.portion.headerBytes, inLines),
		})
	}
	t.Rows = append(t.Rows, row)
}

func (t *recordTable) spell(into *shown, data []byte, most int, as func([]byte, schema.Decoded, int) shown) {
	frame := readFrame(data)
	*into = as(data, frame, most)
	switch {
	case frame.ID == 0 || t.registry == nil:
	case t.undecodedBytes >= maxUndecodedBytes:
		into.Problem = "this page has decoded as much as it may; open the record"
	default:
		data = bytes.Clone(data)
		t.undecodedBytes += len(data)
		t.undecoded = append(t.undecoded, func(ctx context.Context) {
			*into = as(data, t.registry.Decode(ctx, data), most)
		})
	}
}

// readFrame says what the bytes alone tell of their schema.
func readFrame(data []byte) schema.Decoded {
	return (*schema.Registry)(nil).Decode(context.Background(), data)
}

// decode completes the rows. Those that a slow registry leaves undecoded say so.
func (t *recordTable) decode(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, decodeTimeout)
	defer cancel()
	for _, decode := range t.undecoded {
		decode(ctx)
	}
	t.undecoded = nil
}

// findKey names the key by its bytes where it can, so that the search may begin with the partitions of its hashes.
func findKey(topic string, key []byte) string {
	if key == nil {
		return ""
	}
	text := showKey(key, schema.Decoded{}, maxLinkedKeyBytes)
	if text.Cut {
		text = showKey(key, schema.Decoded{}, listedKeyBytes)
	}
	return "/topics/" + topic + "/search?key=" + url.QueryEscape(text.Text)
}
