package tier

import (
	"errors"
	"sync"
	"time"
)

// warningInterval spaces out the log's lines about a job that keeps failing.
const warningInterval = time.Minute

// Job is a kind of work with the bucket.
type Job uint8

// The jobs.
const (
	Uploading   Job = iota
	Reading         // for consumers
	Following       // fetching the tables
	Reconciling     // taking back what a node may have lost
	Tidying         // merging tables, and repacking
	Rooting         // writing roots, and deleting garbage
	Jobs
)

func (j Job) String() string {
	return [Jobs]string{"upload", "read", "fetch_tables", "reconcile", "tidy", "root"}[j]
}

// Failure tells how a job has fared on this node.
type Failure struct {
	Count int64     // since the node started
	Last  time.Time // zero while there are none
	// Err is that of the last try, and nil after a success. Reading has no successes.
	Err error
}

// Stored is what the bucket's tables name, as of the last tidying.
type Stored struct{ Packs, Bytes, LiveBytes int64 }

// Status is what a node knows of tiering.
type Status struct {
	URL string
	// RestoresTo is the time that a restore would name now. It is zero until there is a root with one.
	RestoresTo time.Time
	// Disowned means that nothing is uploaded any more, because a restored cluster has taken the bucket.
	Disowned bool
	// Doubted means that some of this node's partitions wait for their comparison with the bucket.
	Doubted  bool
	Failures [Jobs]Failure
	Stored   *Stored // nil unless this node has tidied
}

type failures struct {
	mu     sync.Mutex
	byJob  [Jobs]Failure
	warned [Jobs]time.Time
}

// Status does not wait.
func (m *Manager) Status() Status {
	bucket := m.state.Get().image.Bucket()
	m.failures.mu.Lock()
	defer m.failures.mu.Unlock()
	return Status{
		URL: m.Bucket.String(), RestoresTo: bucket.RestoresTo, Disowned: bucket.Disowned,
		Doubted: len(m.doubts(bucket)) > 0, Failures: m.failures.byJob, Stored: m.stored.Load(),
	}
}

// note takes the outcome of a job's try, and reports whether it must try again.
func (m *Manager) note(job Job, err error) (failed bool) {
	if errors.Is(err, errOvertaken) || m.running.Err() != nil {
		return err != nil
	}
	f := &m.failures
	f.mu.Lock()
	defer f.mu.Unlock()
	own := &f.byJob[job]
	if err == nil {
		if own.Err != nil && !f.warned[job].IsZero() {
			m.Logger.Info("work with the bucket succeeds again", "job", job.String())
		}
		own.Err = nil
		return false
	}
	*own = Failure{Count: own.Count + 1, Last: time.Now(), Err: err}
	if time.Since(f.warned[job]) >= warningInterval {
		f.warned[job] = time.Now()
		m.Logger.Warn("work with the bucket failed and will be tried again",
			"job", job.String(), "bucket", m.Bucket.String(), "error", err)
	}
	return true
}
