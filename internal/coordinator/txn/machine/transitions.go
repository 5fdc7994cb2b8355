package machine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/coordinator/txn/record"
)

// validPreviousStates follows Kafka's table in TransactionState. An id that does not exist is Dead.
var validPreviousStates = map[record.State][]record.State{
	record.Empty:         {record.Dead, record.Empty, record.CompleteCommit, record.CompleteAbort},
	record.Ongoing:       {record.Ongoing, record.Empty, record.CompleteCommit, record.CompleteAbort},
	record.PrepareCommit: {record.Ongoing},
	record.PrepareAbort:  {record.Ongoing},
	// Either is stored again under a new producer id, and an abort without partitions needs no preparing.
	record.CompleteCommit: {record.PrepareCommit, record.CompleteCommit},
	record.CompleteAbort:  {record.PrepareAbort, record.CompleteAbort, record.Empty, record.CompleteCommit},
	record.Dead:           {record.Empty, record.CompleteCommit, record.CompleteAbort},
}

// CheckTransition says what is wrong with a record that is about to be stored, which must be nothing.
// It does not suit a replay, since compaction leaves states out.
func (m *Machine) CheckTransition(next *record.Transaction) error {
	before := cmp.Or(m.ids[next.ID], &record.Transaction{State: record.Dead, Producer: record.Nobody})
	switch {
	case !slices.Contains(validPreviousStates[next.State], before.State):
		return fmt.Errorf("it goes from %v to %v", before.State, next.State)
	case next.State != record.Dead && next.Producer.ID == before.Producer.ID &&
		next.Producer.Epoch < before.Producer.Epoch:
		return fmt.Errorf("its producer's epoch goes back from %d to %d", before.Producer.Epoch, next.Producer.Epoch)
	}
	return nil
}
