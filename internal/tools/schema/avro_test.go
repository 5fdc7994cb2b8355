package schema

import (
	"fmt"
	"strings"
	"testing"
)

func TestAvroValues(t *testing.T) {
	logical := func(base, name string) string { return `{"type":"` + base + `","logicalType":"` + name + `"}` }
	fixed := func(size int, name string) string {
		return fmt.Sprintf(`{"type":"fixed","name":"F","size":%d,"logicalType":%q,"precision":4,"scale":2}`, size, name)
	}
	for _, c := range []struct{ schema, payload, want string }{
		{`"null"`, "", `null`},
		{`"string"`, "\x0a<é>\n", `"<é>\n"`},
		{`"bytes"`, "\xff\x00", `"/wA="`},
		{`{"type":"bytes"}`, "\xff\x00", `"/wA="`},
		{`{"type":"array","items":"bytes"}`, "\x02\x04\xff\x00\x00", `["/wA="]`},
		{`"long"`, long(1<<63 - 1), `9223372036854775807`},
		{`"float"`, "\xcd\xcc\xcc\x3d", `0.1`},
		{`"double"`, "\x00\x00\x00\x00\x00\x00\xf0\xff", `"-Infinity"`},
		{`{"type":"enum","name":"E","symbols":["A","B"]}`, "\x02", `"B"`},
		{`{"type":"map","values":["null","boolean"]}`, "\x04\x02b\x00\x02a\x02\x01\x00", `{"a":true,"b":null}`},
		{`["long",` + logical("int", "date") + `]`, "\x02\x02", `"1970-01-02"`},
		{`["long",` + logical("int", "date") + `]`, "\x00\x02", `1`},
		{logical("int", "time-millis"), long(3_600_001), `"01:00:00.001"`},
		{logical("int", "time-millis"), long(86_400_000), `86400000`},
		{logical("long", "timestamp-micros"), long(-1), `"1969-12-31T23:59:59.999999Z"`},
		{logical("long", "timestamp-millis"), long(1<<63 - 1), `9223372036854775807`},
		{logical("long", "local-timestamp-millis"), long(1500), `"1970-01-01T00:00:01.500"`},
		{logical("long", "date"), "\x02", `1`},
		{logical("bytes", "big-decimal"), "\x06\x02\x7b\x02", `12.3`},
		{`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, "\x04\x04\xe2", `12.50`},
		{fixed(2, "decimal"), "\xff\xfb", `-0.05`},
		{fixed(16, "uuid"), "0123456789abcdef", `"30313233-3435-3637-3839-616263646566"`},
		{fixed(2, "uuid"), "01", `"MDE="`},
		{
			fixed(12, "duration"), "\x01\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00",
			`{"months":1,"days":2,"milliseconds":3}`,
		},
		{`{"type":"array","items":"int"}`, "\x03\x04\x02\x04\x02\x06\x00", `[1,2,3]`}, // a block with its size
		{linkedList, "\x02\x02\x04\x00", `{"z":1,"next":{"z":2,"next":null}}`},
	} {
		wantJSON(t, serving("", c.schema).registry(), c.payload, c.want)
	}
}

const linkedList = `{"type":"record","name":"Link","namespace":"my-db.t","fields":[
	{"name":"z","type":"int"},{"name":"next","type":["null","Link"],"default":null}]}`

// Java registers defaults that do not fit their field, unless it is told to check them.
func TestAvroWithAnInvalidDefault(t *testing.T) {
	const schema = `{"type":"record","name":"R","fields":[{"name":"a","type":"string","default":null}]}`
	wantJSON(t, serving("", schema).registry(), "\x02x", `{"a":"x"}`)
}

func TestAvroReferences(t *testing.T) {
	money := reference{"shop.Money", "money/v1", 1}
	f := serving("AVRO", `["shop.Order","shop.Money"]`, reference{"shop.Order", "order", 1}, money).
		with("order", `{"type":"record","name":"shop.Order","fields":[{"name":"total","type":"Money"}]}`, money)
	wantFailure(t, f.registry(), "\x00\x02", `version 1 of subject "money/v1"`)
	f.with("money%2Fv1", `{"type":"record","name":"shop.Money","fields":[{"name":"cents","type":"long"}]}`)
	wantJSON(t, f.registry(), "\x00\x02", `{"total":{"cents":1}}`)
}

func TestAvroThatDoesNotFit(t *testing.T) {
	r := serving("", linkedList).registry()
	for _, payload := range []string{"", "\x02", "\x02\x08", "\x02\x00rest"} {
		wantFailure(t, r, payload, "do not fit")
	}
	wantFailure(t, r, strings.Repeat("\x02\x02", 300)+"\x02\x00", "too deeply")
	wantFailure(t, r, strings.Repeat("\x02\x02", 100_000)+"\x02\x00", "cannot decode")
	wantJSON(t, r, "\x02\x00", `{"z":1,"next":null}`)
	wantFailure(t, serving("", `{"type":"array","items":"long"}`).registry(), long(1<<40), "do not fit")
	wantFailure(t, serving("", `{"type":"nothing"}`).registry(), "", "not valid Avro")
}

func TestAvroThatGrowsFromNothing(t *testing.T) {
	arrays := serving("", `{"type":"array","items":{"type":"array","items":"null"}}`).registry()
	wantFailure(t, arrays, long(10_000)+strings.Repeat(long(4000)+"\x00", 10_000)+"\x00", "more than")

	doubling := `{"type":"record","name":"R0","fields":[]}`
	for i := range 60 {
		doubling = fmt.Sprintf(
			`{"type":"record","name":"R%d","fields":[{"name":"%s","type":%s},{"name":"b","type":"R%d"}]}`,
			i+1, strings.Repeat("a", 500), doubling, i)
	}
	wantFailure(t, serving("", doubling).registry(), "", "more than")
}
