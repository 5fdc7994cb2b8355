package controller

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

// watch is the session of node 0, whose epoch is 1.
type watch struct {
	t        *testing.T
	sessions *sessions
	image    *metadata.Image
	settings *config.Broker
	now      time.Time
}

func newWatch(t *testing.T) *watch {
	w := &watch{t: t, sessions: newSessions(time.Time{}), image: clusterOf(t, "a", 1, 1), settings: brokerSettings(t)}
	w.want("")
	return w
}

// want commits the fencingChange, if there is one.
func (w *watch) want(want string) {
	w.t.Helper()
	got, changes := "", w.sessions.fencingChanges(w.now, w.image, w.settings)
	for _, v := range changes {
		got = fmt.Sprintf("fenced=%v %s", v.fenced, v.reason)
		w.image = decided(w.t, w.image, w.settings, func(d *decision) { d.updateFencing(changes) })
	}
	if got != want {
		w.t.Fatalf("got the verdict %q, want %q", got, want)
	}
}

func (w *watch) pass(span time.Duration) {
	for range span / heartbeatInterval {
		w.now = w.now.Add(heartbeatInterval)
		w.sessions.tick(w.now, w.settings)
	}
}

func (w *watch) hear(received heartbeat) { w.sessions.heard(w.now, *w.image.Node(0), received) }

func TestResumedControllerGrantsAFullSession(t *testing.T) {
	w := newWatch(t)
	w.pass(sessionTimeout - heartbeatInterval)
	w.now = w.now.Add(time.Minute)
	w.want("")
	w.pass(sessionTimeout - heartbeatInterval)
	w.want("")
	w.pass(heartbeatInterval)
	w.want("fenced=true no heartbeat for 2s")
	w.now = w.now.Add(time.Minute)
	w.want("") // a full session is no heartbeat
}

func TestResumedControllerStillFencesARefusingNode(t *testing.T) {
	w := newWatch(t)
	w.now = w.now.Add(time.Minute)
	w.sessions.refused(w.now, *w.image.Node(0))
	w.want("fenced=true it refuses connections")
}

func TestNewRunIsNotJudgedByTheLast(t *testing.T) {
	w := newWatch(t)
	earlier := *w.image.Node(0)
	w.pass(sessionTimeout)
	w.image = decided(t, w.image, w.settings, func(d *decision) { testutil.Must(t, d.registerBroker(earlier, false)) })
	w.want("")
	w.sessions.refused(w.now, earlier)
	w.want("")
	w.pass(sessionTimeout)
	w.hear(heartbeat{epoch: earlier.Epoch, leased: true})
	w.want("fenced=true no heartbeat for 2s")
}

func TestOnlyACurrentNodeIsUnfenced(t *testing.T) {
	w := newWatch(t)
	w.pass(sessionTimeout)
	w.want("fenced=true no heartbeat for 2s")
	w.hear(heartbeat{epoch: 1, applied: w.image.Index()})
	w.want("")
	w.hear(heartbeat{epoch: 1, applied: w.image.Index() - 1, leased: true})
	w.want("")
	w.hear(heartbeat{epoch: 1, applied: w.image.Index(), leased: true})
	w.want("fenced=false ")
}

func TestMessagesSurviveTheirEncoding(t *testing.T) {
	key := partitionKey{kafka.NewUUID(), 7}
	roundTrip(t, heartbeat{epoch: 1, applied: 2, leased: true, stalled: time.Second}, decodeHeartbeat)
	roundTrip(t, logEndsRequest{epoch: 1, index: 2, partitions: []partitionKey{key}}, decodeLogEndsRequest)
	roundTrip(t, logEndsResponse{key: {kafka.NoEpoch, 3}}, decodeLogEndsResponse)
}

func roundTrip[M interface{ encode() []byte }](t *testing.T, want M, decode func([]byte) (M, error)) {
	t.Helper()
	message := want.encode()
	if got, err := decode(message); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v came back as %+v, %v", want, got, err)
	}
	for end := range message {
		if _, err := decode(message[:end]); err == nil {
			t.Errorf("%+v was accepted when cut to %d bytes", want, end)
		}
	}
}
