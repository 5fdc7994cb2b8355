package pages

import (
	"fmt"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
)

func TestTailsAreBounded(t *testing.T) {
	var all tails
	now := time.Now()
	want := func(id string, wait time.Duration, err error) {
		t.Helper()
		gotWait, gotErr := all.admit(id, now)
		testutil.Equal(t, gotWait, wait)
		testutil.Equal(t, gotErr, err)
	}
	for i := range maxTails {
		want(fmt.Sprint(i), 0, nil)
	}
	want("late", 0, errTailsTaken)
	want("0", pollInterval, nil)
	want("0", 0, errBusy)

	began := now
	for now = now.Add(tailIdle / 2); now.Sub(began) < tailLife; now = now.Add(tailIdle / 2) {
		want("0", 0, nil)
	}
	want("late", 0, nil) // the others have stopped polling
	want("0", 0, errTailOld)
	want("0", 0, nil) // its visitor has resumed it
}
