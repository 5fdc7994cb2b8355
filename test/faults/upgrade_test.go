//go:build linux

package faults

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
)

// upgrade is a run whose nodes start from a link, which is pointed at one build or another.
type upgrade struct {
	*run
	link   string
	growth *growth
}

// The load and the checks are those of TestFaults, with a growth beside them that lasts for the whole upgrade.
func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	released, err := broker.BuildRelease(t.Context(), broker.FirstRelease)
	testutil.Must(t, err)
	current, err := broker.BuildPartita(t.Context(), t.TempDir())
	testutil.Must(t, err)

	u := &upgrade{link: filepath.Join(t.TempDir(), "partita")}
	testutil.Must(t, os.Symlink(released, u.link))
	u.run = startRun(t, u.link, nil, hasty)
	u.growth = startGrowth(u.run, current)

	u.restart(1, current)
	u.growth.releaseIdleGroups() // node 1 stores one of these ledgers, and must find it when it goes back
	u.restart(2, current)
	u.goBack(1, released)
	u.restart(1, current)
	u.restart(3, current)
	u.awaitKafkasGroupRecords()

	u.growth.finish()
	u.growth.replay()
	u.finish()
}

// restart returns once the node runs binary, leads and coordinates its share again, and every client has gone on.
func (u *upgrade) restart(id int32, binary string) { u.start(u.stopFor(id, binary)) }

// goBack takes an empty directory, since the release must refuse one that has been converted.
func (u *upgrade) goBack(id int32, released string) {
	node := u.stopFor(id, released)
	wantRefusal(u.t, node, "format version 1", "newer release")
	testutil.Must(u.t, node.Wipe())
	u.start(node)
}

func (u *upgrade) stopFor(id int32, binary string) *broker.Broker {
	u.t.Logf("%s node %d restarts as %s", time.Now().Format("15:04:05.000"), id, binary)
	node := u.cluster.Node(id)
	u.load.stirGroup()
	testutil.Must(u.t, node.Stop())
	testutil.Must(u.t, os.Remove(u.link))
	testutil.Must(u.t, os.Symlink(binary, u.link))
	return node
}

func (u *upgrade) start(node *broker.Broker) {
	testutil.Must(u.t, node.Start(u.ctx))
	u.await("the leaderships have returned", func() error {
		v, err := whole(u.ctx, u.cluster)
		return errors.Join(err, v.all(ledByFirst))
	})
	u.recover()
	u.growth.awaitProgress()
}

// awaitKafkasGroupRecords waits until each group that was stored in the first release's version has been stored anew.
func (u *upgrade) awaitKafkasGroupRecords() {
	const groupKind, kafkasVersion = 2, 3
	reader := u.load.connect(kgo.ConsumeTopics("__consumer_offsets"))
	defer reader.Close()
	outdated, rewritten := map[string]bool{}, 0
	u.await("every group's record has the version that Kafka writes", func() error {
		for r := range reader.PollFetches(nil).RecordsAll() { //nolint:staticcheck // nil asks for what has arrived
			switch key := string(r.Key); {
			case binary.BigEndian.Uint16(r.Key) != groupKind:
			case r.Value != nil && binary.BigEndian.Uint16(r.Value) != kafkasVersion:
				outdated[key] = true
			case outdated[key]:
				delete(outdated, key)
				rewritten++
			}
		}
		return unless(rewritten > 0 && len(outdated) == 0,
			fmt.Sprintf("%d have, and %d have not", rewritten, len(outdated)))
	})
}
