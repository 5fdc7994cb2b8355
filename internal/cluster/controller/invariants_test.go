package controller

import (
	"fmt"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

func TestAnImpossiblePartitionIsNeverWritten(t *testing.T) {
	type nodes = []kafka.NodeID
	before := metadata.NewPartition(1, 2, 3)
	before.LeaderEpoch = 4
	image := applied(t, metadata.Empty(), metadata.Entry{Records: []metadata.Record{metadata.CreateTopic{
		Topic: metadata.Topic{ID: kafka.TopicID{1}, Name: "t", Partitions: metadata.PartitionsOf(before)},
	}}})
	for want, spoil := range map[string]func(*partitionBuilder){
		"leader is not in the ISR": func(p *partitionBuilder) { p.ISR = nodes{2, 3} },
		"an ISR but no leader":     func(p *partitionBuilder) { p.Leader = kafka.NoNode },
		"the ISR is no replica":    func(p *partitionBuilder) { p.ISR = nodes{1, 4} },
		"ELR is no replica":        func(p *partitionBuilder) { p.LastKnownELR = nodes{4} },
		"is also in the ELR":       func(p *partitionBuilder) { p.ELR = nodes{2} },
		"high watermark may move":  func(p *partitionBuilder) { p.ISR, p.ELR = nodes{1, 2}, nodes{3} },
		"epoch does not rise":      func(p *partitionBuilder) { p.PartitionEpoch-- },
		"the leader epoch falls":   func(p *partitionBuilder) { p.LeaderEpoch-- },
		"epoch has two leaders":    func(p *partitionBuilder) { p.Leader, p.LeaderEpoch = 2, 3 },
	} {
		t.Run(want, func(t *testing.T) {
			topic := image.Topic("t")
			p := newPartitionBuilder(topic, 0)
			spoil(&p)
			d := &decision{image: image}
			d.write(metadata.SetPartitions{
				Topic: topic.ID, Changes: []metadata.PartitionChange{{State: p.build(before)}},
			})
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the entry ended in %s", got)
				}
			}()
			d.entry()
		})
	}
}
