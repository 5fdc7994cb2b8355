package machine_test

import (
	"testing"

	"github.com/partita-log/partita/internal/coordinator/txn/machine"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
)

func TestImpossibleTransitionsAreCaught(t *testing.T) {
	producer := record.Producer{ID: 1, Epoch: 5}
	m := machine.New()
	m.Apply(&record.Transaction{ID: "id", State: record.PrepareCommit, Producer: producer})
	for name, next := range map[string]record.Transaction{
		"a commit becomes an abort":     {ID: "id", State: record.CompleteAbort, Producer: producer},
		"a decided id is forgotten":     {ID: "id", State: record.Dead},
		"the epoch goes back":           {ID: "id", State: record.CompleteCommit, Producer: record.Producer{ID: 1}},
		"an unknown id has an open one": {ID: "other", State: record.Ongoing, Producer: producer},
	} {
		if m.CheckTransition(&next) == nil {
			t.Errorf("%s, and that passes", name)
		}
	}
}
