package api

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// A client that is denied asks again many times a second. So each period logs
// each denial once, and a few of each principal's, which leaves room for the others'.
const (
	denialPeriod        = 10 * time.Second
	denialsPerPeriod    = 50
	denialsPerPrincipal = 10
)

type denial struct {
	principal auth.Principal
	host      string
	operation acl.Operation
	resource  acl.Resource
}

// denialLog is safe for concurrent use.
type denialLog struct {
	mu       sync.Mutex
	began    time.Time
	logged   []denial // in this period
	unlogged int      // since the last line
}

func (l *denialLog) log(logger *slog.Logger, d denial) {
	if unlogged, due := l.admit(d, time.Now()); due {
		logger.Info("denied a request", "principal", string(d.principal), "host", d.host,
			"operation", d.operation.String(),
			"resource", d.resource.Type.String(), "name", fmt.Sprintf("%.255s", d.resource.Name), "unlogged", unlogged)
	}
}

// admit reports whether a denial gets a line and, if so, how many before it did not.
func (l *denialLog) admit(d denial, now time.Time) (unlogged int, due bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.began) >= denialPeriod {
		l.began, l.logged = now, nil
	}
	own := 0
	for i := range l.logged {
		if l.logged[i].principal == d.principal {
			own++
		}
	}
	if own == denialsPerPrincipal || len(l.logged) == denialsPerPeriod || slices.Contains(l.logged, d) {
		l.unlogged++
		return 0, false
	}
	unlogged = l.unlogged
	l.unlogged = 0
	l.logged = append(l.logged, d)
	return unlogged, true
}
