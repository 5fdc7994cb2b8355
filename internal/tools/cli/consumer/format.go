package consumer

import (
	"strconv"
	"time"

	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/records"
	"github.com/partita-log/partita/internal/tools/schema"
)

// Format says how a record becomes a line.
type Format struct {
	JSON bool // an object with every field; the rest of Format concerns text

	Topic, Partition, Offset, DeliveryCount, Timestamp, Headers, Key bool // columns before the value, in this order

	KeySeparator string
	NullMarker   string
	Escape       bool // for a terminal; otherwise bytes pass unchanged
}

const timestampLayout = "2006-01-02T15:04:05.000Z07:00"

// shown is a record, and what else its line tells.
type shown struct {
	*records.Record
	key, value    schema.Decoded
	deliveryCount int16 // 0 outside a share group
}

func (f *Format) appendRecord(line []byte, record *shown) []byte {
	if f.JSON {
		return appendJSON(line, record)
	}
	if f.Topic {
		line = append(append(line, record.Topic...), '\t')
	}
	if f.Partition {
		line = append(strconv.AppendInt(line, int64(record.Partition), 10), '\t')
	}
	if f.Offset {
		line = append(strconv.AppendInt(line, int64(record.Offset), 10), '\t')
	}
	if f.DeliveryCount {
		line = append(strconv.AppendInt(line, int64(record.deliveryCount), 10), '\t')
	}
	if f.Timestamp {
		line = append(time.UnixMilli(int64(record.Timestamp)).UTC().AppendFormat(line, timestampLayout), '\t')
	}
	if f.Headers {
		line = append(f.appendHeaders(line, record.Headers), '\t')
	}
	if f.Key {
		line = append(f.appendDecoded(line, record.Key, &record.key), f.KeySeparator...)
	}
	return append(f.appendDecoded(line, record.Value, &record.value), '\n')
}

func (f *Format) appendHeaders(line []byte, headers []records.Header) []byte {
	if len(headers) == 0 {
		return append(line, render.None...)
	}
	for i, header := range headers {
		if i > 0 {
			line = append(line, ',')
		}
		line = append(f.appendField(line, header.Name), '=')
		line = f.appendField(line, header.Value)
	}
	return line
}

// appendDecoded names the schema of what it cannot decode, where bytes need not pass unchanged.
func (f *Format) appendDecoded(line, field []byte, decoded *schema.Decoded) []byte {
	if decoded.JSON != nil {
		return f.appendField(line, decoded.JSON)
	}
	if f.Escape && decoded.ID != 0 && !decoded.Doubtful {
		line = append(line, "("+decoded.Label()+") "...)
	}
	return f.appendField(line, field)
}

func (f *Format) appendField(line, field []byte) []byte {
	switch {
	case field == nil:
		return append(line, f.NullMarker...)
	case f.Escape:
		return append(line, render.Safe(string(field))...)
	}
	return append(line, field...)
}
