package object

import (
	"time"

	"github.com/partita-log/partita/internal/config"
)

// OpenImpatient is Open with small parts, no pauses, and a limit of its own on stalls.
func OpenImpatient(remote config.Remote, stall time.Duration) (Store, error) {
	limits := defaultLimits
	limits.stall, limits.backoff, limits.singlePutBytes, limits.partBytes = stall, time.Microsecond, 1<<20, 400_000
	return open(remote, limits)
}
