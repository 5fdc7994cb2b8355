package records

import (
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/tools/keyorder"
)

func TestOnlyARetiredPartitionCanBeHidden(t *testing.T) {
	grown, shrunk := &topic{steps: keyorder.Steps{{From: 2, To: 4}}}, &topic{steps: keyorder.Steps{{From: 4, To: 2}}}
	testutil.Equal(t, grown.isHidden(3, 2), false)
	testutil.Equal(t, shrunk.isHidden(3, 4), false)
	testutil.Equal(t, shrunk.isHidden(3, 2), true)
}
