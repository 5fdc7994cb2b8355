package quorum

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

var directoryKey = []byte("m")

// directoryState is the data directory's place in a cluster. It is stored beside the log, and is not replicated.
type directoryState struct {
	raftID     uint64
	cluster    kafka.UUID // zero until the directory has founded or joined one; then the table has a log
	generation uint64     // the latest that the directory has heard of
	dismissal  string     // why it is no longer a member, if it has been told
	// It was dismissed only because another directory took its place, and has not asked for that back.
	mayReturn bool
}

// Dismissal is the error of a node that has no place in the cluster. Its disk is not at fault.
type Dismissal struct {
	text       string
	lasting    bool // a restart would change nothing, so the data directory remembers it
	generation uint64
	replaced   bool // by another data directory
}

func (d *Dismissal) Error() string { return d.text }

func dismissf(format string, args ...any) *Dismissal {
	return &Dismissal{text: fmt.Sprintf(format, args...)}
}

// expulsion is the Dismissal of a directory whose Raft id must never vote again.
func expulsion(cause string, generation uint64) *Dismissal {
	return &Dismissal{
		text: cause + "; to make it a member again, start it with --rejoin", lasting: true, generation: generation,
	}
}

func expelledBy(refusal *peer.Refusal) *Dismissal {
	dismissal := expulsion(refusal.Error(), refusal.By.Generation)
	dismissal.replaced = refusal.Reason == peer.Replaced
	return dismissal
}

func (s directoryState) put(w disk.Writer) error {
	body := kbin.AppendUuid(kbin.AppendInt64(nil, int64(s.raftID)), s.cluster)
	body = kbin.AppendCompactString(kbin.AppendInt64(body, int64(s.generation)), s.dismissal)
	if s.mayReturn {
		body = kbin.AppendBool(body, true)
	}
	return w.Put(directoryKey, envelope.Seal(kindDirectory, recordVersion, body))
}

func getDirectoryState(r disk.Reader) (directoryState, error) {
	sealed := r.Get(directoryKey)
	if sealed == nil {
		return directoryState{}, errors.New("the record of membership is missing")
	}
	body, err := envelope.OpenAs(kindDirectory, recordVersion, sealed)
	in := kbin.Reader{Src: body}
	s := directoryState{
		raftID: uint64(in.Int64()), cluster: in.Uuid(), generation: uint64(in.Int64()), dismissal: in.CompactString(),
	}
	s.mayReturn = len(in.Src) > 0 && in.Bool()
	if err == nil {
		err = in.Complete()
	}
	if err != nil {
		return directoryState{}, fmt.Errorf("the record of membership: %w", err)
	}
	return s, nil
}

// remember stores err if it is a lasting Dismissal, and returns it. A member
// that the cluster was recovered without must not start again beside the others
// that were left behind, even if the recovered cluster is then out of reach.
func (l *raftLog) remember(err error) error {
	dismissal, ok := errors.AsType[*Dismissal](err)
	if !ok || !dismissal.lasting {
		return err
	}
	l.directory.dismissal = dismissal.text
	l.directory.generation = max(l.directory.generation, dismissal.generation)
	l.directory.mayReturn = dismissal.replaced
	return errors.Join(err, l.update(l.directory.put))
}

// checkMayTakePart refuses a directory that must not take part.
func (l *raftLog) checkMayTakePart(raftID uint64) error {
	if l.directory.dismissal != "" {
		return &Dismissal{text: l.directory.dismissal}
	}
	if l.directory.raftID != raftID {
		return fmt.Errorf("%s belongs to another data directory; restore the file that was made in this one", l.path)
	}
	return nil
}

var errRemoved = expulsion("this node was removed from the cluster", 0)
