package records

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/kafka"
)

// Positions has an offset for some partitions of some topics. kafka.NoOffset stands for where the query begins.
type Positions map[string]map[int32]kafka.Offset

func (p Positions) set(topic string, partition int32, offset kafka.Offset) {
	if p[topic] == nil {
		p[topic] = map[int32]kafka.Offset{}
	}
	p[topic][partition] = offset
}

// String spells the positions for a shell or a URL, such as "orders:0=15,3=7/refunds:1=0".
func (p Positions) String() string {
	var topics []string
	for _, topic := range slices.Sorted(maps.Keys(p)) {
		var offsets []string
		for _, partition := range slices.Sorted(maps.Keys(p[topic])) {
			offsets = append(offsets, fmt.Sprintf("%d=%d", partition, p[topic][partition]))
		}
		topics = append(topics, topic+":"+strings.Join(offsets, ","))
	}
	return strings.Join(topics, "/")
}

// ParsePositions reads what String writes. It returns nil for no text.
func ParsePositions(text string) (Positions, error) {
	if text == "" {
		return nil, nil
	}
	positions := Positions{}
	for entry := range strings.SplitSeq(text, "/") {
		topic, offsets, _ := strings.Cut(entry, ":")
		for pair := range strings.SplitSeq(offsets, ",") {
			left, right, _ := strings.Cut(pair, "=")
			partition, partitionErr := strconv.ParseUint(left, 10, 31)
			offset, offsetErr := strconv.ParseInt(right, 10, 64)
			if topic == "" || partitionErr != nil || offsetErr != nil || kafka.Offset(offset) < kafka.NoOffset {
				return nil, fmt.Errorf("%.60q is not where a search stopped; that looks like orders:0=15,3=7", entry)
			}
			positions.set(topic, int32(partition), kafka.Offset(offset))
		}
	}
	return positions, nil
}
