package producer

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/kafka"
)

// maxEnvelopeBytes has room for a record of empty headers, each 2 bytes and 24 as JSON, and for a key and
// a value decoded through a schema registry, each of up to 64 MiB.
func maxEnvelopeBytes(batchBytes int) int { return 12*batchBytes + 2*64<<20 }

// envelope is a record as `consume --json` writes it. Its other fields describe the record, and are no part of it.
type envelope struct {
	pair
	Headers   []pair          `json:"headers"`
	Timestamp json.RawMessage `json:"timestamp"`
	Partition json.RawMessage `json:"partition"`
}

// pair is the key and value of a record or a header. They stay raw, so that a missing one differs from null.
type pair struct {
	Key           json.RawMessage `json:"key"`
	KeyEncoding   string          `json:"key_encoding"`
	Value         json.RawMessage `json:"value"`
	ValueEncoding string          `json:"value_encoding"`
}

// asUTF8 reads UTF-16 too, which is how PowerShell saves a command's output.
func asUTF8() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// isEnvelope asks for more than a key and a value, which any JSON may have.
func isEnvelope(line []byte) bool {
	line, _, _ = transform.Bytes(asUTF8(), line) // what it cannot read is no envelope
	var fields map[string]json.RawMessage
	if json.NewDecoder(bytes.NewReader(line)).Decode(&fields) != nil {
		return false
	}
	origins := 0
	for _, name := range []string{"topic", "partition", "offset", "timestamp"} {
		if fields[name] != nil {
			origins++
		}
	}
	isField := func(raw json.RawMessage) bool { return raw != nil && (raw[0] == '"' || isNull(raw)) }
	return origins >= 3 && isField(fields["key"]) && isField(fields["value"]) &&
		bytes.HasPrefix(fields["headers"], []byte("["))
}

func isNull(raw json.RawMessage) bool { return raw == nil || string(raw) == "null" }

const envelopeForm = `give one object a line, such as {"key":"k","value":"v"}, as ` +
	"`partita consume --json` and `jq -c` write them"

func parseEnvelope(line []byte) (e envelope, err error) {
	if !utf8.Valid(line) { // the decoder would put other bytes in their place
		return e, errors.New(`it is not UTF-8; convert it, or give binary as base64 with "value_encoding":"base64"`)
	}
	err = json.Unmarshal(line, &e)
	wrongType, isJSON := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		return e, nil
	case !isJSON:
		return e, fmt.Errorf("it is not one JSON object (%w); %s", err, envelopeForm)
	case wrongType.Field == "":
		return e, fmt.Errorf("it is a JSON %s; %s", wrongType.Value, envelopeForm)
	case strings.HasSuffix(wrongType.Field, "_encoding"):
		return e, errors.New(`an encoding is not a string; give "base64", or leave it out for text`)
	}
	return e, errors.New(`"headers" has the wrong form; give a list such as [{"key":"k","value":"v"}]`)
}

func (e envelope) fill(into *record) (err error) {
	*into = record{}
	into.key, into.value, err = e.decode()
	if err != nil {
		return err
	}
	for i, header := range e.Headers {
		key, value, err := header.decode()
		if err == nil && key == nil {
			err = errors.New(`it has no "key"; give the header's name as a string`)
		}
		if err != nil {
			return fmt.Errorf("header %d: %w", i+1, err)
		}
		into.headers = append(into.headers, kmsg.Header{Key: string(key), Value: value})
	}
	if isNull(e.Timestamp) {
		return nil
	}
	millis, err := wholeNumber(e.Timestamp)
	if err != nil || millis < -1 {
		return fmt.Errorf(`"timestamp" is %.40s; give whole milliseconds since 1970, `+
			"or leave it out for the present time", e.Timestamp)
	}
	into.timestamp = new(kafka.Timestamp(millis))
	return nil
}

func (e envelope) partition(partitions int) (int32, error) {
	partition, err := wholeNumber(e.Partition)
	switch {
	case err != nil || partition < 0:
		return 0, errors.New(`it has no "partition" of 0 or more; add one, or leave out --keep-partition`)
	case partition >= int64(partitions):
		return 0, fmt.Errorf("the topic has no partition %d, as its last is %d; send to a topic with more "+
			"partitions, or leave out --keep-partition", partition, partitions-1)
	}
	return int32(partition), nil
}

// wholeNumber also takes 5.0 and "5", as tools without integers write it.
func wholeNumber(raw json.RawMessage) (int64, error) {
	return strconv.ParseInt(strings.TrimSuffix(strings.Trim(string(raw), `"`), ".0"), 10, 64)
}

func (p pair) decode() (key, value []byte, err error) {
	if p.Value == nil { // taking it for null would delete the key from a compacted topic
		return nil, nil, errors.New(`it has no "value"; give a string, or null`)
	}
	key, err = decodeField("key", p.Key, p.KeyEncoding)
	if err != nil {
		return nil, nil, err
	}
	value, err = decodeField("value", p.Value, p.ValueEncoding)
	return key, value, err
}

// decodeField returns nil only for null.
func decodeField(name string, raw json.RawMessage, encoding string) ([]byte, error) {
	if isNull(raw) {
		return nil, nil
	}
	text, err := unquote(raw)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%q %w", name, err)
	case encoding == "":
		return text, nil
	case encoding != "base64":
		return nil, fmt.Errorf(`"%s_encoding" is %.40q; give "base64", or leave it out for text`, name, encoding)
	}
	data, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	if err != nil {
		return nil, fmt.Errorf(`%q is not base64 (%w); mend it, or leave out "%s_encoding" for text`, name, err, name)
	}
	return data, nil
}

// escape matches each escape in a JSON string. Its group is half of a surrogate pair that lacks the other.
var escape = lazy.Regexp(`(?i)\\ud[89ab]..\\ud[c-f]..|\\(ud[89a-f])|\\.`)

// unquote takes valid JSON. Its error follows a field's name.
func unquote(raw json.RawMessage) ([]byte, error) {
	if raw[0] != '"' {
		return nil, errors.New("is not a string or null; to send JSON, quote it, as jq's `tojson` does")
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], nil
	}
	var text string
	if err := json.Unmarshal(raw, &text); err != nil {
		return nil, err
	}
	if strings.ContainsRune(text, utf8.RuneError) {
		for _, match := range escape().FindAllSubmatch(raw, -1) {
			if match[1] != nil {
				return nil, errors.New("has half of a surrogate pair, which UTF-8 cannot hold; give it as base64")
			}
		}
	}
	return []byte(text), nil
}
