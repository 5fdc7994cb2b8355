package metadata

import (
	"maps"
	"testing"

	"github.com/partita-log/partita/internal/server/quota"
)

func TestQuotasSurviveASnapshot(t *testing.T) {
	kept := quota.Entity{User: quota.Part{Scope: quota.Named, Name: "\xff"}, Client: quota.Part{Scope: quota.Default}}
	gone := quota.Entity{Client: kept.User}
	before := step(t, Empty(), SetQuota{kept, quota.Rates{1, 1 << 60}}, SetQuota{gone, quota.Rates{0, 2}}).After
	decoded, err := DecodeSnapshot(step(t, before, SetQuota{Entity: gone}).After.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	if got := maps.Collect(decoded.Quotas().All()); before.Quotas().Len() != 2 ||
		!maps.Equal(got, map[quota.Entity]quota.Rates{kept: {1, 1 << 60}}) {
		t.Errorf("%d entities became %v", before.Quotas().Len(), got)
	}
}
