package consumer

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"unicode/utf8"

	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/schema"
)

// appendJSON writes a record's object field by field, which is several times faster than by reflection.
func appendJSON(line []byte, record *shown) []byte {
	line = appendString(append(line, `{"topic":`...), []byte(record.Topic))
	line = strconv.AppendInt(append(line, `,"partition":`...), int64(record.Partition), 10)
	line = strconv.AppendInt(append(line, `,"offset":`...), int64(record.Offset), 10)
	if record.deliveryCount != 0 {
		line = strconv.AppendInt(append(line, `,"delivery_count":`...), int64(record.deliveryCount), 10)
	}
	line = strconv.AppendInt(append(line, `,"timestamp":`...), int64(record.Timestamp), 10)
	line = appendPair(append(line, ','), record.Key, record.Value)
	line = append(line, `,"headers":[`...)
	for i, header := range record.Headers {
		if i > 0 {
			line = append(line, ',')
		}
		line = append(appendPair(append(line, '{'), header.Name, header.Value), '}')
	}
	line = appendSchema(append(line, ']'), "key", &record.key)
	line = appendSchema(line, "value", &record.value)
	return append(line, "}\n"...)
}

func appendPair(line, key, value []byte) []byte {
	return appendBytes(append(appendBytes(line, "key", key), ','), "value", value)
}

// appendBytes writes null, text, or base64 with its encoding named.
func appendBytes(line []byte, name string, data []byte) []byte {
	line = appendName(line, name, "")
	switch {
	case data == nil:
		return append(line, "null"...)
	case utf8.Valid(data):
		return appendString(line, data)
	}
	line = append(base64.StdEncoding.AppendEncode(append(line, '"'), data), `",`...)
	return append(appendName(line, name, "_encoding"), `"base64"`...)
}

func appendName(line []byte, name, suffix string) []byte {
	return append(append(append(append(line, '"'), name...), suffix...), `":`...)
}

// appendSchema writes what is known of a key or a value beside its bytes.
func appendSchema(line []byte, name string, decoded *schema.Decoded) []byte {
	if decoded.ID == 0 {
		return line
	}
	id := "_schema_id"
	if decoded.Doubtful {
		id = "_possible_schema_id"
	}
	line = strconv.AppendInt(appendName(append(line, ','), name, id), int64(decoded.ID), 10)
	if decoded.Format != "" {
		line = appendValue(appendName(append(line, ','), name, "_schema_format"), decoded.Format)
	}
	if decoded.JSON != nil {
		line = appendValue(appendName(append(line, ','), name, "_decoded"), json.RawMessage(decoded.JSON))
	}
	if decoded.Err != nil {
		line = appendValue(appendName(append(line, ','), name, "_schema_error"), decoded.Err.Error())
	}
	return line
}

// appendString leaves all but printable ASCII to the encoder.
func appendString(line, text []byte) []byte {
	start, from := len(line), 0
	line = append(line, '"')
	for i, b := range text {
		if b < ' ' || b > '~' {
			return appendValue(line[:start], string(text))
		}
		if b == '"' || b == '\\' {
			line, from = append(append(line, text[from:i]...), '\\'), i
		}
	}
	return append(append(line, text[from:]...), '"')
}

func appendValue[T any](line []byte, value T) []byte {
	line = render.AppendJSON(line, value)
	return line[:len(line)-len("\n")]
}
