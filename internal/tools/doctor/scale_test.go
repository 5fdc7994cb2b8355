package doctor

import (
	"fmt"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// BenchmarkSickCluster has 100,000 partitions. Every topic is skewed, and has a group that lags with idle members.
func BenchmarkSickCluster(b *testing.B) {
	for _, topics := range []int{1, 10_000} {
		f := newFixture()
		var all []*admin.Topic
		var groups []*admin.Group
		for i := range topics {
			f.Topics, f.billing = nil, &admin.Group{Name: fmt.Sprintf("g%05d", i), State: "Stable", Consumer: true}
			t := f.topic(fmt.Sprintf("t%05d", i), 100_000/topics, 3)
			write(t.Partitions[3], 100*daily, 2*admin.Day, 0)
			f.consume(12, t)
			f.billing.Commits[t.Name][3] = kafka.Offset(1)
			if i%2 == 1 {
				f.billing.Members, f.billing.State = nil, "Empty"
			}
			all, groups = append(all, t), append(groups, f.billing)
		}
		f.Topics, f.Groups = all, groups
		earlier := *f.Snapshot
		earlier.Taken = now.Add(-10 * time.Minute)
		f.Earlier = []*admin.Snapshot{&earlier}
		b.Run(fmt.Sprint(topics, " topics"), func(b *testing.B) {
			for b.Loop() {
				f.diagnose()
			}
		})
	}
}
