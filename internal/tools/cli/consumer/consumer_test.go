package consumer

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func TestFormat(t *testing.T) {
	record := &kgo.Record{
		Topic: "t", Partition: 2, Offset: 7, Timestamp: time.UnixMilli(1769851800250),
		Key: []byte("k\n"), Value: []byte("\x1b\xff"),
		Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "b"}},
	}
	for format, want := range map[Format]string{
		{}: "\x1b\xff\n",
		{Escape: true, Key: true, KeySeparator: "\t"}: "k\\n\t\\x1b\\xff\n",
		{Partition: true, Offset: true, Timestamp: true, Headers: true, NullMarker: "?"}: "2\t7\t" +
			"2026-01-31T09:30:00.250Z\ta=1,b=?\t\x1b\xff\n",
		{JSON: true}: `{"topic":"t","partition":2,"offset":7,"timestamp":1769851800250,"key":"k\n` +
			`","value":"G/8=","value_encoding":"base64",` +
			`"headers":[{"key":"a","value":"1"},{"key":"b","value":null}]}` + "\n",
	} {
		l := newLines(Options{Format: format}, nil)
		l.addFetched(t.Context(), record, 0)
		if got := string(l.text); got != want {
			t.Errorf("%+v gives %q, want %q", format, got, want)
		}
	}
}

func TestJSONKeepsEveryText(t *testing.T) {
	for _, text := range []string{"", "plain", `"a\b"\`, "\"é\"\n\x7f\u202e<"} {
		l := newLines(Options{Format: Format{JSON: true}}, nil)
		l.addFetched(t.Context(), &kgo.Record{Value: []byte(text)}, 3)
		want := `"delivery_count":3,"timestamp":-62135596800000,"key":null,"value":` +
			strings.TrimSpace(string(render.AppendJSON(nil, text))) + `,"headers":[]}` + "\n"
		if !json.Valid(l.text) || !strings.HasSuffix(string(l.text), want) {
			t.Errorf("%q gives %s", text, l.text)
		}
	}
}

func TestProgressFinishesWhenEveryHeldPartitionIsAtItsEnd(t *testing.T) {
	finished := false
	p := newProgress(map[int32]kafka.Offset{0: 5, 1: 3}, func() { finished = true })
	expect := func(when string, want map[int32]kafka.Offset, wantFinished bool) {
		t.Helper()
		if got := p.pending(); !maps.Equal(got, want) || finished != wantFinished {
			t.Fatalf("%s: pending %v, finished %v; want %v, %v", when, got, finished, want, wantFinished)
		}
	}

	p.advance(0, 1)
	expect("before an assignment", nil, false)
	p.assign([]int32{0, 1})
	p.advance(0, 4)
	p.advance(0, 2)
	expect("with one position known", map[int32]kafka.Offset{0: 4, 1: kafka.NoOffset}, false)
	p.revoke([]int32{0, 1})
	expect("during a rebalance", nil, false)
	p.assign([]int32{0, 2})
	p.advance(2, 0)
	expect("with a partition added since the start", map[int32]kafka.Offset{0: kafka.NoOffset}, false)
	p.advance(0, 5)
	expect("at the end", nil, true)

	if !p.wants(0, 4) || p.wants(0, 5) || p.wants(2, 0) {
		t.Error("the run should hold exactly the offsets below the ends")
	}
}
