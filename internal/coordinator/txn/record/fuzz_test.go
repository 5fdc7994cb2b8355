package record

import (
	"reflect"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/coordinator/extra"
)

// FuzzDecode requires that what is read, once written, reads and writes as the same bytes again.
func FuzzDecode(f *testing.F) {
	for _, t := range []Transaction{
		{ID: "new", State: Empty, Previous: Nobody},
		{ID: "gone", State: Dead},
		{
			ID: "busy", State: PrepareCommit, Producer: Producer{1, 3}, Previous: Producer{1, 2}, Bumped: true,
			Timeout:    time.Minute,
			Partitions: Partitions{{Topic: "a"}, {Topic: "a", Partition: 1}, {Topic: "b"}}, Started: 4, Updated: 5,
		},
	} {
		raw := t.Encode(extra.InTags)
		f.Add(raw.Key, raw.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		first, err := Decode(Raw{Key: key, Value: value})
		if err != nil {
			return
		}
		for _, layout := range []extra.Layout{extra.InTags, extra.InHeaders} {
			second, err := Decode(first.Encode(layout))
			if err != nil {
				t.Fatalf("cannot read back %+v: %v", first, err)
			}
			if !reflect.DeepEqual(first.Encode(extra.InTags), second.Encode(extra.InTags)) {
				t.Fatalf("%+v became %+v", first, second)
			}
		}
	})
}
