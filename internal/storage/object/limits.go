package object

import "time"

// limits bound a store's waits and requests.
type limits struct {
	stall    time.Duration // the longest that a request may take to move progressBytes, or to be answered
	attempts int           // of one request
	backoff  time.Duration // about the pause before a second attempt; each later one is four times as long

	singlePutBytes int64 // a larger object is sent in parts
	partBytes      int64 // the least size of those
}

// progressBytes keeps a trickle from counting as progress.
const progressBytes = 32 << 10

var defaultLimits = limits{
	stall: 15 * time.Second, attempts: 4, backoff: 100 * time.Millisecond,
	singlePutBytes: 5 << 30, partBytes: 256 << 20,
}
