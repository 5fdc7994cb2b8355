package render

import (
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	barWidth = 30
	// remarkInterval spaces out the lines that stand in for the bar in a log.
	remarkInterval = 10 * time.Second
)

// ProgressBar shows on standard error how far a long job is: as a bar on a terminal, and otherwise
// as a remark now and then.
type ProgressBar struct {
	out      *Output
	what     string
	total    int
	terminal bool
	shown    time.Time
}

// NewProgressBar starts a display such as "3/12 partitions moved". The caller closes it.
func (o *Output) NewProgressBar(what string, total int) *ProgressBar {
	file, isFile := o.Stderr.(*os.File)
	return &ProgressBar{out: o, what: what, total: total, terminal: isFile && IsTerminal(file), shown: time.Now()}
}

// Set shows that done of the total, which must be above zero, are finished.
func (p *ProgressBar) Set(done int) {
	if p.terminal {
		full := barWidth * done / p.total
		fmt.Fprintf(p.out.Stderr, "\r%s%s %d/%d %s", strings.Repeat("█", full), strings.Repeat("░", barWidth-full),
			done, p.total, p.what)
	} else if time.Since(p.shown) >= remarkInterval {
		p.shown = time.Now()
		p.out.Note("%d/%d %s", done, p.total, p.what)
	}
}

// Close erases the bar.
func (p *ProgressBar) Close() {
	if p.terminal {
		fmt.Fprint(p.out.Stderr, "\r\x1b[K")
	}
}
