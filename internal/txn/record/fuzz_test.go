package record

import (
	"bytes"
	"testing"
	"time"
)

// FuzzDecode requires that what is read, once written, reads and writes as the same bytes again.
func FuzzDecode(f *testing.F) {
	for _, t := range []Transaction{
		{ID: "new", State: Empty, Previous: Nobody},
		{ID: "gone", State: Dead},
		{
			ID: "busy", State: PrepareCommit, Producer: Producer{1, 3}, Previous: Producer{1, 2}, Bumped: true, Timeout: time.Minute,
			Partitions: Partitions{{Topic: "a"}, {Topic: "a", Partition: 1}, {Topic: "b"}}, Started: 4, Updated: 5,
		},
	} {
		key, value := t.Encode()
		f.Add(key, value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		first, err := Decode(key, value)
		if err != nil {
			return
		}
		key, value = first.Encode()
		second, err := Decode(key, value)
		if err != nil {
			t.Fatalf("cannot read back %+v: %v", first, err)
		}
		if keyAgain, valueAgain := second.Encode(); !bytes.Equal(keyAgain, key) || !bytes.Equal(valueAgain, value) {
			t.Fatalf("%+v became %+v", first, second)
		}
	})
}
