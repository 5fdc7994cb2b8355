package producer

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/cli/client"
)

// The partitions, of 12 and of 24, were taken from Java's producer.
func TestKeysGoWhereJavaSendsThem(t *testing.T) {
	partitioner := Spread(client.Placement{}).ForTopic("t")
	for key, want := range map[string][2]int{
		"a": {4, 4}, "ab": {2, 2}, "abc": {3, 3}, "abcd": {8, 20},
		"user-1": {8, 20}, "user-2": {8, 8}, "order-12345": {1, 1}, "héllo": {6, 18},
	} {
		record := &kgo.Record{Key: []byte(key)}
		if got := [2]int{partitioner.Partition(record, 12), partitioner.Partition(record, 24)}; got != want {
			t.Errorf("key %q goes to %v, want %v", key, got, want)
		}
	}
}

func TestRecordsAreDealtOutEvenly(t *testing.T) {
	for hashKeys, record := range map[bool]*kgo.Record{true: {}, false: {Key: []byte("same")}} {
		partitioner := Spread(client.Placement{IgnoreKeys: !hashKeys}).ForTopic("t")
		var counts [3]int
		for range 6 {
			counts[partitioner.Partition(record, len(counts))]++
		}
		if counts != [3]int{2, 2, 2} {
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
		"never ends": {input: endless{}, err: "line 1 is longer"},
		"cut off by error": {
			input: io.MultiReader(strings.NewReader("a\nhal"), iotest.ErrReader(ErrInterrupted)), want: []string{"a"},
			err: "at line 2: interrupted",
		},
	} {
		lines := lineReader{input: bufio.NewReaderSize(c.input, 16), maxBytes: len(longest)}
		var got []string
		record, err := lines.next()
		for ; err == nil; record, err = lines.next() {
			if record.Value == nil || record.Key != nil {
				t.Errorf("%s: line %d has key %q, or is a tombstone", name, lines.number, record.Key)
			}
			got = append(got, string(record.Value))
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
		lines := lineReader{
			input: bufio.NewReader(strings.NewReader("::")), maxBytes: 10,
			format: Format{KeySeparator: "::", NullMarker: &marker},
		}
		record, err := lines.next()
		if err != nil || (record.Key == nil) != wantNull || (record.Value == nil) != wantNull {
			t.Errorf("with marker %q: got %#v, %v", marker, record, err)
		}
	}
}
