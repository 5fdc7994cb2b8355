package pages

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/records"
)

// A tail is a series of polls, each an ordinary request under the visitor's login and ACLs as they are then.
// The page has the offsets, so a poll whose reply is lost can be repeated.
const (
	maxTails     = 8
	tailLife     = 15 * time.Minute
	tailIdle     = 10 * time.Second // without a poll, a tail loses its place
	pollInterval = 500 * time.Millisecond
	tailIDBytes  = 26
)

var pollLimits = records.Limits{Matches: 100, Bytes: 4 << 20, Time: 5 * time.Second}

var (
	errTailsTaken = &problem{
		http.StatusServiceUnavailable, "Too many live tails",
		fmt.Sprintf("A node serves %d at once. Pause another, or open the console of another node.", maxTails),
	}
	errTailOld = &problem{
		http.StatusTooManyRequests, "The tail has paused itself",
		fmt.Sprintf("One runs for %.0f minutes at a time.", tailLife.Minutes()),
	}
	errOtherTopic = &problem{
		http.StatusGone, "The topic was deleted", "Another has taken its name. Start a new tail to follow that one.",
	}
)

// tails are those that have polled lately.
type tails struct {
	mu   sync.Mutex
	byID map[string]tailTimes
}

type tailTimes struct{ began, polled time.Time }

// admit returns how long a tail's poll must wait.
func (t *tails) admit(id string, now time.Time) (time.Duration, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.byID, func(_ string, times tailTimes) bool { return now.Sub(times.polled) >= tailIdle })
	times, known := t.byID[id]
	wait := max(times.polled.Add(pollInterval).Sub(now), 0)
	switch {
	case !known && len(t.byID) >= maxTails:
		return 0, errTailsTaken
	case !known:
		times.began = now
	case wait > pollInterval:
		return 0, errBusy
	case now.Sub(times.began) >= tailLife:
		delete(t.byID, id)
		return 0, errTailOld
	}
	if t.byID == nil {
		t.byID = map[string]tailTimes{}
	}
	t.byID[id] = tailTimes{times.began, now.Add(wait)}
	return wait, nil
}

func (b *browsing) poll(v *visit) error {
	if known, err := b.receiveForm(v); !known {
		return err
	}
	wait, err := b.tails.admit(fmt.Sprintf("%.*s", tailIDBytes, v.PostFormValue("tail")), time.Now())
	if err != nil {
		return err
	}
	clock.Sleep(v.Context(), wait)
	return b.scanInTurn(v)
}

type tailView struct {
	Head    topicHead
	Form    conditions
	Problem string

	Table                *recordTable // the newest first
	Skipped              int64        // offsets
	Caveats              []string
	Tail, TopicID, After string // for the next poll
}

func (b *browsing) tailPage(v *visit) (any, error) {
	_, t, head, err := v.readTopic()
	if err != nil {
		return nil, err
	}
	view := &tailView{
		Head: head, Form: readConditions(v), Tail: cmp.Or(v.PostFormValue("tail"), rand.Text()),
		TopicID: fmt.Sprint(t.ID),
	}
	if followed := v.PostFormValue("topic"); followed != "" && followed != view.TopicID {
		return nil, errOtherTopic
	}
	view.Problem, err = beside(b.follow(v, view))
	return view, err
}

func (b *browsing) follow(v *visit, view *tailView) error {
	query, err := view.Form.query(b.Registry)
	if err != nil {
		return err
	}
	query.Topics, query.From = []string{view.Head.Name}, position.Position{Kind: position.BeforeEnd}
	query.AllPartitions, query.Limits = true, pollLimits
	query.After, err = records.ParsePositions(v.PostFormValue("after"))
	if err != nil {
		return errBrokenForm
	}
	view.Table = b.newTable(listed)
	view.Table.ByPartition = true
	result, err := v.source.Search(v.Context(), query, view.Table.add)
	if err != nil {
		return blame(err)
	}
	view.Table.decode(v.Context())
	slices.Reverse(view.Table.Rows)
	slices.SortStableFunc(view.Table.Rows, func(a, b *recordRow) int { return cmp.Compare(b.Timestamp, a.Timestamp) })

	// A tail stays live by leaving what it could not keep up with. A partition that fails keeps its place.
	for i := range result.Parts {
		p := &result.Parts[i]
		if errors.Is(p.Err, kerr.TopicAuthorizationFailed) {
			return p.Err
		}
		if p.From < p.End { // transactions are ending, so the open one is not worth a word yet
			p.Open = 0
		}
		view.Skipped += p.Deleted
		if p.Err == nil {
			view.Skipped += int64(p.End - p.Next)
			p.Next = p.End
		}
	}
	result.Cut = records.NotCut
	view.Caveats, view.After = sentences(result.Caveats()), result.Reached().String()
	return nil
}
