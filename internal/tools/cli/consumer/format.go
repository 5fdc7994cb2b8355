package consumer

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"time"
	"unicode/utf8"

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
		return render.AppendJSON(line, recordAsJSON(record))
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

type recordJSON struct {
	Topic         string `json:"topic"`
	Partition     int32  `json:"partition"`
	Offset        int64  `json:"offset"`
	DeliveryCount int16  `json:"delivery_count,omitempty"`
	Timestamp     int64  `json:"timestamp"`
	pairJSON
	Headers []pairJSON `json:"headers"`
	keySchemaJSON
	valueSchemaJSON
}

// valueSchemaJSON is what is known of a value beside its bytes.
type valueSchemaJSON struct {
	ID         int32           `json:"value_schema_id,omitempty"`
	PossibleID int32           `json:"value_possible_schema_id,omitempty"`
	Format     string          `json:"value_schema_format,omitempty"`
	Decoded    json.RawMessage `json:"value_decoded,omitempty"`
	Error      string          `json:"value_schema_error,omitempty"`
}

type keySchemaJSON struct {
	ID         int32           `json:"key_schema_id,omitempty"`
	PossibleID int32           `json:"key_possible_schema_id,omitempty"`
	Format     string          `json:"key_schema_format,omitempty"`
	Decoded    json.RawMessage `json:"key_decoded,omitempty"`
	Error      string          `json:"key_schema_error,omitempty"`
}

func schemaAsJSON(decoded schema.Decoded) valueSchemaJSON {
	fields := valueSchemaJSON{ID: decoded.ID, Format: decoded.Format, Decoded: decoded.JSON}
	if decoded.Doubtful {
		fields.ID, fields.PossibleID = 0, decoded.ID
	}
	if decoded.Err != nil {
		fields.Error = decoded.Err.Error()
	}
	return fields
}

// pairJSON is a key and a value. Each is null, text, or base64 with its encoding named.
type pairJSON struct {
	Key           *string `json:"key"`
	KeyEncoding   string  `json:"key_encoding,omitempty"`
	Value         *string `json:"value"`
	ValueEncoding string  `json:"value_encoding,omitempty"`
}

func recordAsJSON(record *shown) recordJSON {
	headers := make([]pairJSON, len(record.Headers))
	for i, header := range record.Headers {
		headers[i] = pairAsJSON(header.Name, header.Value)
	}
	return recordJSON{
		Topic: record.Topic, Partition: record.Partition, Offset: int64(record.Offset),
		DeliveryCount: record.deliveryCount, Timestamp: int64(record.Timestamp),
		pairJSON: pairAsJSON(record.Key, record.Value), Headers: headers,
		keySchemaJSON: keySchemaJSON(schemaAsJSON(record.key)), valueSchemaJSON: schemaAsJSON(record.value),
	}
}

func pairAsJSON(key, value []byte) pairJSON {
	var pair pairJSON
	pair.Key, pair.KeyEncoding = encode(key)
	pair.Value, pair.ValueEncoding = encode(value)
	return pair
}

func encode(field []byte) (text *string, encoding string) {
	switch {
	case field == nil:
		return nil, ""
	case utf8.Valid(field):
		return new(string(field)), ""
	}
	return new(base64.StdEncoding.EncodeToString(field)), "base64"
}
