package records

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

func TestPieceReadsOldMessagesAndStopsAtDamage(t *testing.T) {
	old := (&kmsg.MessageV1{Offset: 4, Magic: 1, Value: []byte("old")}).AppendTo(nil)
	binary.BigEndian.PutUint32(old[8:], uint32(len(old)-12))
	binary.BigEndian.PutUint32(old[12:], crc32.ChecksumIEEE(old[16:]))
	data := old
	for _, base := range []kafka.Offset{5, 6, 7} {
		whole := testutil.Get(batch.NewBuilder(batch.Gzip).Add(1, nil, []byte("new")).Bytes())
		h := testutil.Get(batch.ParseHeader(whole))
		h.Place(whole, base, 0)
		if base == 6 {
			whole[len(whole)-1]++
		}
		data = append(data, whole...)
	}
	piece := &Piece{Log: Log{Partition: 3}, From: 2}
	piece.fill(&kmsg.FetchResponseTopicPartition{RecordBatches: data[:len(data)-1]})
	testutil.Equal(t, piece.End(), 7)

	var seen []string
	next, err := piece.Each(100, func(r *Record) bool {
		seen = append(seen, fmt.Sprintf("%d/%d %s", r.Partition, r.Offset, r.Value))
		return true
	})
	testutil.DeepEqual(t, seen, []string{"3/4 old", "3/5 new"})
	testutil.Equal(t, next, 6)
	testutil.Equal(t, err, batch.ErrChecksum)
}
