package quorum

import (
	"fmt"
	"os"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/disk"
)

// bytesWritten counts all that the process has passed to write calls.
func bytesWritten(t *testing.T) (written int) {
	t.Helper()
	counters, err := os.ReadFile("/proc/self/io")
	testutil.Must(t, err)
	_, err = fmt.Sscanf(string(counters), "rchar: %d\nwchar: %d", new(int), &written)
	testutil.Must(t, err)
	return written
}

func TestCreatingATopicWritesAFewPagesBesideAnyNumber(t *testing.T) {
	fs, err := disk.OpenOS(t.TempDir())
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, fs.Close()) })
	testutil.Must(t, Found(fs, testRaftID))
	q := open(t, testOptions(fs))
	reportLevel(t, q, metadata.SecondLevel)
	for _, others := range []int{0, 30_000} {
		var records []metadata.Record
		for i := range others {
			records = append(records, topicOf(fmt.Sprint("other-", i), 1))
		}
		commit(t, q, records...)
		commit(t, q) // which follows the snapshot
		const topics = 50
		before := bytesWritten(t)
		for i := range topics {
			commit(t, q, topicOf(fmt.Sprint(others, "-", i), 1))
		}
		each := (bytesWritten(t) - before) / topics
		t.Logf("beside %d topics: %d bytes", others, each)
		if each == 0 || each > 8*os.Getpagesize() {
			t.Errorf("beside %d topics, creating one wrote %d bytes; want at most 8 pages", others, each)
		}
	}
}
