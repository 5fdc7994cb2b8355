package schema

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// The console decodes in the broker's process, and whoever may produce may often register a schema too.
func TestSmallInputsCannotTakeMuchMemory(t *testing.T) {
	const proto3, mostBytes = `syntax = "proto3"; `, 50 << 20
	name := strings.Repeat("n", 100_000)
	each := func(count int, format string) string {
		var all strings.Builder
		for i := range count {
			fmt.Fprintf(&all, format, i+1)
		}
		return all.String()
	}
	packed := "\x00\x0a" + string(binary.AppendUvarint(nil, 4000)) + strings.Repeat("\x00", 4000)
	for kind, c := range map[string]struct{ format, schema, payload string }{
		"many scalars": {"", `{"type":"array","items":"int"}`,
			strings.Repeat(long(1000)+strings.Repeat("\x00", 1000), 4000) + "\x00"},
		"arrays that promise much": {"", `{"type":"record","name":"T","fields":[
			{"name":"a","type":{"type":"array","items":["null","T"]}}]}`,
			strings.Repeat(long(200_000)+"\x02", 300) + strings.Repeat("\x7f", 200_000)},
		"maps that promise much": {"", `{"type":"record","name":"T","fields":[
			{"name":"a","type":{"type":"map","values":"T"}}]}`,
			strings.Repeat(long(4000)+"\x00", 900) + strings.Repeat("\x7f", 200_000)},
		"a long namespace": {"", `{"type":"record","name":"` + name + `.R","fields":[` +
			each(4000, `{"name":"f%d","type":{"type":"fixed","size":1,"name":"F%[1]d"}},`) +
			`{"name":"z","type":"int"}]}`, ""},
		"a long enum name": {"PROTOBUF",
			proto3 + `message M { repeated E e = 1; } enum E { ` + name + ` = 0; }`, packed},
		"a long scope": {"PROTOBUF",
			proto3 + `message ` + name + ` {` + each(4000, "int32 f%d = %[1]d;") + `}`, "\x01"},
		"a deep option": {"PROTOBUF", proto3 + `option (o) = ` + strings.Repeat("{a", 300_000) + ":1" +
			strings.Repeat("}", 300_000) + ";", ""},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := serving(c.format, c.schema).registry().Decode(t.Context(), framed(7, c.payload))
		runtime.ReadMemStats(&after)
		took := after.TotalAlloc - before.TotalAlloc
		if got.Err == nil || took > mostBytes {
			t.Errorf("%s took %d MiB, with the error %.200v", kind, took>>20, got.Err)
		}
	}
}
