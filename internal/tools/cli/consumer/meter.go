package consumer

import (
	"fmt"
	"os"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan/units"
	"github.com/partita-log/partita/internal/tools/records"
)

const (
	// A search that ends within meterDelay shows no progress.
	meterDelay    = 500 * time.Millisecond
	meterInterval = 200 * time.Millisecond
)

// meter shows a search's progress on the last line of a terminal. Elsewhere it only remarks on a long wait.
type meter struct {
	out     *render.Output
	draws   bool
	drawn   bool
	nextAt  time.Time
	readAt  time.Time // when no partition was last awaited
	waiting bool      // the user has heard so
}

func newMeter(out *render.Output, wanted bool) *meter {
	file, isFile := out.Stderr.(*os.File)
	return &meter{
		out: out, draws: wanted && isFile && render.IsTerminal(file),
		nextAt: time.Now().Add(meterDelay), readAt: time.Now(),
	}
}

func (m *meter) show(p records.Progress) {
	now := time.Now()
	if p.Waiting == 0 {
		m.readAt, m.waiting = now, false
	} else if !m.waiting && now.Sub(m.readAt) >= noteAfter {
		m.waiting = true
		m.erase()
		m.out.Note("waiting for %s, which cannot be read for now", words.Count(p.Waiting, "partition"))
	}
	if m.draws && !now.Before(m.nextAt) {
		m.drawn, m.nextAt = true, now.Add(meterInterval)
		fmt.Fprintf(m.out.Stderr, "\r%d%%  %s (%v) read, %s found\x1b[K", int(100*p.Done),
			words.Count(p.Records, "record"), units.Bytes(p.Bytes), words.Number(p.Matches))
	}
}

// erase makes way for other output.
func (m *meter) erase() {
	if m.drawn {
		m.drawn = false
		fmt.Fprint(m.out.Stderr, "\r\x1b[K")
	}
}

// close ends the drawing, once a run only waits for new records.
func (m *meter) close() {
	m.erase()
	m.draws = false
}
