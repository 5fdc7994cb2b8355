package producer

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/partita-log/partita/internal/tools/cli/client"
)

// The partitions, of 12 and of 24, were taken from Java's producer.
func TestKeysGoWhereJavaSendsThem(t *testing.T) {
	partitioner := newPartitioner(client.Placement{})
	for key, want := range map[string][2]int32{
		"a": {4, 4}, "ab": {2, 2}, "abc": {3, 3}, "abcd": {8, 20},
		"user-1": {8, 20}, "user-2": {8, 8}, "order-12345": {1, 1}, "héllo": {6, 18},
	} {
		of := func(count int) int32 {
			return partitioner.partition([]byte(key), &layout{leaders: make([]int32, count)})
		}
		if got := [2]int32{of(12), of(24)}; got != want {
			t.Errorf("key %q goes to %v, want %v", key, got, want)
		}
	}
}

func TestRecordsAreDealtOutEvenly(t *testing.T) {
	for hashKeys, key := range map[bool][]byte{true: nil, false: []byte("same")} {
		partitioner := newPartitioner(client.Placement{IgnoreKeys: !hashKeys})
		var counts [4]int
		topic := layout{leaders: []int32{1, noLeader, 1, 2}, writable: []int32{0, 2, 3}}
		for range 6 {
			counts[partitioner.partition(key, &topic)]++
		}
		if counts != [4]int{2, 0, 2, 2} {
			t.Errorf("with hashKeys %v the partitions got %v", hashKeys, counts)
		}
	}
}

func TestLines(t *testing.T) {
	longest := strings.Repeat("x", 40)
	for name, c := range map[string]struct {
		input io.Reader
		want  []string
		err   string
	}{
		"empty":       {input: strings.NewReader("")},
		"only a mark": {input: strings.NewReader("\ufeff")},
		"endings": {
			input: strings.NewReader("\ufeffa\r\n\n b\rc \nlast"), want: []string{"a", "", " b\rc ", "last"},
		},
		"at the limit": {
			input: strings.NewReader("\ufeff" + longest + "\r\n" + longest), want: []string{longest, longest},
		},
		"over the limit": {
			input: strings.NewReader("a\n" + longest + "x\nb\n"), want: []string{"a"},
			err: "line 2 is longer than the 40 bytes",
		},
		"CR alone":   {input: strings.NewReader(strings.Repeat("line\r", 20)), err: "end in CR alone"},
		"never ends": {input: endless{}, err: "line 1 is longer"},
		"cut off by error": {
			input: io.MultiReader(strings.NewReader("a\nhal"), iotest.ErrReader(ErrInterrupted)), want: []string{"a"},
			err: "at line 2: interrupted",
		},
	} {
		r := &recordReader{lines: lineReader{input: bufio.NewReaderSize(c.input, 16), maxBytes: len(longest)}}
		var got []string
		records, err := readAll(r)
		for i, record := range records {
			if record.value == nil || record.key != nil {
				t.Errorf("%s: line %d has key %q, or is a tombstone", name, i+1, record.key)
			}
			got = append(got, string(record.value))
		}
		if !slices.Equal(got, c.want) || errors.Is(err, io.EOF) != (c.err == "") ||
			!strings.Contains(err.Error(), c.err) {
			t.Errorf("%s: got %q, %v; want %q, %q", name, got, err, c.want, c.err)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestEmptyAndNullAreDistinct(t *testing.T) {
	for marker, wantNull := range map[string]bool{"NULL": false, "": true} {
		var record record
		err := reader("::", Format{KeySeparator: "::", NullMarker: &marker}).next(&record)
		if err != nil || (record.key == nil) != wantNull || (record.value == nil) != wantNull {
			t.Errorf("with marker %q: got %#v, %v", marker, record, err)
		}
	}
}

func reader(input string, format Format) *recordReader {
	lines := lineReader{input: bufio.NewReader(strings.NewReader(input)), maxBytes: 1000}
	return &recordReader{lines: lines, format: format, partitions: 4}
}

func readAll(r *recordReader) (records []record, err error) {
	for {
		var record record
		if err := r.next(&record); err != nil {
			return records, r.explain(err)
		}
		record.key, record.value = slices.Clone(record.key), slices.Clone(record.value)
		records = append(records, record)
	}
}

func TestLinesThatEndInCRAlone(t *testing.T) {
	for input, want := range map[string]bool{
		"a\rb\r": true, "a\rb": true, "a\r": true, "a\rb\rc\n": true, "title\na\rb\rc\r": true,
		"a\r\nb\r\n": false, "a\nb\rc\nd\n": false, "a\rb\n": false, "a\r\nb\r": false, "a": false,
	} {
		r := reader(input, Format{})
		if _, err := readAll(r); !errors.Is(err, io.EOF) || r.lines.endsInReturns() != want {
			t.Errorf("%q gives %v and %v", input, !want, err)
		}
	}
}
