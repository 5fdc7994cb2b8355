package producer

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/text/encoding/unicode"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
)

const written = `{"topic":"t","partition":3,"offset":9,"timestamp":5,"key":null,"value":"v","headers":[]}`

func TestEnvelopes(t *testing.T) {
	for line, want := range map[string]record{
		written:                          {value: []byte("v"), timestamp: new(kafka.Timestamp(5))},
		`{"value":null,"timestamp":5.0}`: {timestamp: new(kafka.Timestamp(5))},
		`{"key":"","value":null}`:        {key: []byte{}},
		`{"value":"","timestamp":-1}`:    {value: []byte{}, timestamp: new(kafka.Timestamp(-1))},

		`{"value":"\u0000\n\ud83d\ude00\ufffd\\ud800"}`: {value: []byte("\x00\n😀\ufffd\\ud800")},
		`{"key":"","key_encoding":"base64","value":"/wA=","value_encoding":"base64","value_decoded":{"value":1}}`: {
			key: []byte{}, value: []byte{0xff, 0},
		},
		`{"value":null,"headers":[{"key":"a","value":null},{"key":"a","value":""},` +
			`{"key":"/w==","key_encoding":"base64","value":"/g==","value_encoding":"base64"}]}`: {
			headers: []kmsg.Header{{Key: "a"}, {Key: "a", Value: []byte{}}, {Key: "\xff", Value: []byte{0xfe}}},
		},
	} {
		got, err := readAll(reader(" \n"+line+"\r\n\n", Format{Envelopes: true}))
		testutil.Equal(t, err, io.EOF)
		testutil.DeepEqual(t, got, []record{want})
	}
}

func TestBadEnvelopes(t *testing.T) {
	for line, want := range map[string]string{
		`text`: "not one JSON object", `{`: "jq -c", written + written: "not one JSON object",
		`[]`: "a JSON array", `null`: `no "value"`, `{"key":"k","payload":"v"}`: `no "value"`,
		`{"value":{"a":1}}`: "tojson", `{"key":7,"value":""}`: `"key" is not a string`,
		"{\"value\":\"\xe9\"}": "not UTF-8", `{"value":"\udc80"}`: "surrogate",

		`{"value":"!","value_encoding":"base64"}`: "not base64",
		`{"value":"00","value_encoding":"hex"}`:   `"value_encoding" is "hex"`,
		`{"value":"00","value_encoding":1}`:       "an encoding is not a string",
		`{"value":"","headers":{"a":"b"}}`:        `"headers" has the wrong form`,
		`{"value":"","headers":["a","b"]}`:        `"headers" has the wrong form`,
		`{"value":"","headers":[{"value":"b"}]}`:  `header 1: it has no "key"`,
		`{"value":"","timestamp":"2026-01-31"}`:   "milliseconds since 1970",
		`{"value":"","timestamp":1769851800.5}`:   "milliseconds since 1970",
		`{"value":""}`:                            `no "partition"`,
		`{"value":"","partition":4}`:              "no partition 4",
	} {
		got, err := readAll(reader(written+"\n"+line, Format{Envelopes: true, KeepPartition: true}))
		if len(got) != 1 || got[0].partition != 3 ||
			!strings.HasPrefix(err.Error(), "line 2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %d records and %v; want %q", line, len(got), err, want)
		}
	}
}

func TestEnvelopesAreNotStoredByMistake(t *testing.T) {
	utf16 := testutil.Get(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(written + "\r\n"))
	for input, refused := range map[string]bool{
		written: true, "\ufeff" + written + "\r\n": true, "\n\n" + written + "\n": true, utf16: true,
		written + "\r" + written: true,
		`{"headers": [], "key": "k", "offset": 1, "partition": 0, "topic": "t", "value": null}`: true,

		`{"key":"k","value":"v"}`: false, "a log line\n" + written: false, `{"record":` + written + `}`: false,
		`{"topic":"t","partition":0,"offset":1,"key":"k","value":{"a":1},"headers":[]}`: false,
		`{"topic":"t","timestamp":1,"key":"k","value":"v","headers":[]}`:                false,
	} {
		got, err := readAll(reader(input, Format{}))
		if refused != (len(got) == 0) || refused != strings.Contains(err.Error(), "--from-json") {
			t.Errorf("%q gives %d records and %v", input, len(got), err)
		}
		if _, err := readAll(reader(input, Format{AsLines: true})); !errors.Is(err, io.EOF) {
			t.Errorf("%q as lines gives %v", input, err)
		}
	}
}

func FuzzEnvelopes(f *testing.F) {
	f.Add(written)
	f.Fuzz(func(t *testing.T, input string) {
		for _, format := range []Format{{}, {Envelopes: true, KeepPartition: true}} {
			if records, _ := readAll(reader(input, format)); len(records) > strings.Count(input, "\n")+1 {
				t.Errorf("%q gives %d records", input, len(records))
			}
		}
	})
}
