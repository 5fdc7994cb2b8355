package api

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FuzzProduce requires that kmsg accepts whatever our own decoder does, and reads the same in it.
func FuzzProduce(f *testing.F) {
	for _, version := range []int16{3, 9, 13} {
		f.Add(uint8(version-3), sampleProduce(version).AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		got, want := kmsg.ProduceRequest{}, kmsg.ProduceRequest{Version: 3 + int16(version%11)}
		r := request{header: header{version: want.Version, flexible: want.IsFlexible()}, in: kbin.Reader{Src: body}}
		if r.decodeProduce(&got) != nil {
			return
		}
		err := want.ReadFrom(body)
		want.UnknownTags = kmsg.Tags{}
		for i := range want.Topics {
			want.Topics[i].UnknownTags = kmsg.Tags{}
			for j := range want.Topics[i].Partitions {
				want.Topics[i].Partitions[j].UnknownTags = kmsg.Tags{}
			}
		}
		if err != nil || !bytes.Equal(got.AppendTo(nil), want.AppendTo(nil)) {
			t.Errorf("got %+v, and kmsg %+v with error %v", got, want, err)
		}
	})
}
