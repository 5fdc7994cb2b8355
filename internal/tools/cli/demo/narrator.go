package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	indent      = 3
	readingTime = 2500 * time.Millisecond
)

// narrator writes the story. If it cannot, it ends the demo.
type narrator struct {
	out  *render.Output
	fail context.CancelCauseFunc
}

func (n narrator) write(text func(*render.Page)) {
	if err := render.Report(n.out, struct{}{}, text); err != nil {
		n.fail(err)
	}
}

func (n narrator) heading(text string) {
	n.write(func(page *render.Page) {
		page.Line("")
		page.Styled(0, n.out.Width(), render.Bold.Of(text))
	})
}

func (n narrator) show(spans ...render.Span) {
	n.write(func(page *render.Page) { page.Styled(indent, n.out.Width(), spans...) })
}

func (n narrator) say(format string, args ...any) {
	n.show(render.Plain.Of(fmt.Sprintf(format, args...)))
}

// row writes a label and a value, which is never wrapped, so that it can be copied.
func (n narrator) row(label string, value render.Span) {
	n.write(func(page *render.Page) { page.Styled(indent, 0, render.Faint.Of(fmt.Sprintf("%-13s", label)), value) })
}

// letRead pauses if a person is watching.
func (n narrator) letRead(ctx context.Context) {
	if render.IsTerminal(n.out.Stdout) {
		clock.Sleep(ctx, readingTime)
	}
}

func since(start time.Time) string { return seconds(time.Since(start)) }

func seconds(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}
