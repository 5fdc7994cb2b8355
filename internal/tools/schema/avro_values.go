package schema

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/avro"
)

// maxDecimalDigits bounds a decimal's bytes and its scale, since printing a long one takes more than linear time.
const maxDecimalDigits = 1000

// appendAvroScalar spells bytes, and numbers that JSON lacks, as Protobuf's JSON does.
func appendAvroScalar(text []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		return append(text, "null"...)
	case int32:
		return strconv.AppendInt(text, int64(value), 10)
	case int64:
		return strconv.AppendInt(text, value, 10)
	case []byte:
		return append(base64.StdEncoding.AppendEncode(append(text, '"'), value), '"')
	case float32:
		return appendFloat(text, value)
	case float64:
		return appendFloat(text, value)
	}
	return appendJSON(text, value)
}

func appendFloat[F float32 | float64](text []byte, value F) []byte {
	switch {
	case math.IsNaN(float64(value)):
		return append(text, `"NaN"`...)
	case math.IsInf(float64(value), 1):
		return append(text, `"Infinity"`...)
	case math.IsInf(float64(value), -1):
		return append(text, `"-Infinity"`...)
	}
	return appendJSON(text, value)
}

// clock is a logical type that counts from the start of 1970, or from midnight.
type clock struct {
	at     func(int64) time.Time
	layout string
}

const (
	dateLayout   = "2006-01-02T"
	millisLayout = "15:04:05.000"
	microsLayout = "15:04:05.000000"
	nanosLayout  = "15:04:05.000000000"
)

func unixDay(days int64) time.Time   { return time.Unix(days*24*60*60, 0) }
func unixNano(nanos int64) time.Time { return time.Unix(0, nanos) }

var clocks = map[string]clock{
	"date":                   {unixDay, time.DateOnly},
	"time-millis":            {time.UnixMilli, millisLayout},
	"time-micros":            {time.UnixMicro, microsLayout},
	"timestamp-millis":       {time.UnixMilli, dateLayout + millisLayout + "Z"},
	"timestamp-micros":       {time.UnixMicro, dateLayout + microsLayout + "Z"},
	"timestamp-nanos":        {unixNano, dateLayout + nanosLayout + "Z"},
	"local-timestamp-millis": {time.UnixMilli, dateLayout + millisLayout},
	"local-timestamp-micros": {time.UnixMicro, dateLayout + microsLayout},
	"local-timestamp-nanos":  {unixNano, dateLayout + nanosLayout},
}

// logical gives a value the form of its logical type. One that the form cannot hold stays as it was written.
func logical(value any, node *avro.SchemaNode) any {
	if node.LogicalType == "" || !node.OkLogicalType() {
		return value
	}
	switch value := value.(type) {
	case int32:
		return logicalTime(int64(value), node.LogicalType)
	case int64:
		return logicalTime(value, node.LogicalType)
	case []byte:
		return logicalBytes(value, node)
	}
	return value
}

func logicalTime(count int64, logicalType string) any {
	c, known := clocks[logicalType]
	if !known {
		return count
	}
	at := c.at(count).UTC()
	isPastTheDay := strings.HasPrefix(logicalType, "time-") && (count < 0 || !at.Before(unixDay(1)))
	if isPastTheDay || at.Year() < 1 || at.Year() > 9999 {
		return count
	}
	return at.Format(c.layout)
}

func logicalBytes(data []byte, node *avro.SchemaNode) any {
	var number json.Number
	switch node.LogicalType {
	case "uuid": // OkLogicalType has checked the sizes of this and the next
		return fmt.Sprintf("%x-%x-%x-%x-%x", data[:4], data[4:6], data[6:8], data[8:10], data[10:])
	case "duration":
		part := binary.LittleEndian.Uint32
		return json.RawMessage(fmt.Appendf(nil, `{"months":%d,"days":%d,"milliseconds":%d}`,
			part(data), part(data[4:]), part(data[8:])))
	case "decimal":
		number = decimal(data, int64(node.Scale))
	case "big-decimal":
		number = bigDecimal(data)
	}
	if number == "" {
		return data
	}
	return number
}

// bigDecimal reads an unscaled value as Avro's bytes, and then a scale as its int.
func bigDecimal(data []byte) json.Number {
	size, n := binary.Varint(data)
	if n <= 0 || size < 0 || size >= int64(len(data)-n) {
		return ""
	}
	unscaled, rest := data[n:][:size], data[n:][size:]
	scale, n := binary.Varint(rest)
	if n != len(rest) {
		return ""
	}
	return decimal(unscaled, scale)
}

// decimal keeps every digit of a number in big-endian two's complement. It is empty for one beyond the limits.
func decimal(unscaled []byte, scale int64) json.Number {
	if len(unscaled) == 0 || len(unscaled) > maxDecimalDigits || scale > maxDecimalDigits || scale < -maxDecimalDigits {
		return ""
	}
	whole := new(big.Int).SetBytes(unscaled)
	if unscaled[0] >= 0x80 {
		whole.Sub(whole, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(max(scale, -scale)), nil)
	if scale < 0 {
		return json.Number(whole.Mul(whole, power).String())
	}
	return json.Number(new(big.Rat).SetFrac(whole, power).FloatString(int(scale)))
}
