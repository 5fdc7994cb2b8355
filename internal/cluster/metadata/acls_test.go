package metadata

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/server/auth/acl"
)

var goldenACL = acl.ACL{
	Pattern:   acl.Pattern{Resource: acl.Topic("t"), Kind: kmsg.ACLResourcePatternTypePrefixed},
	Principal: "U:u", Host: "*", Operation: acl.Create, Permission: kmsg.ACLPermissionTypeAllow,
}

func TestACLsSurviveASnapshot(t *testing.T) {
	gone := goldenACL
	gone.Host = "10.0.0.0/8"
	before := step(t, Empty(), AddACL{goldenACL}, AddACL{gone}, AddACL{gone}).After
	decoded, err := DecodeSnapshot(step(t, before, RemoveACL{gone}).After.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	if got := slices.Collect(decoded.ACLs().All()); !slices.Equal(got, []acl.ACL{goldenACL}) ||
		before.ACLs().Len() != 2 {
		t.Errorf("got %v, and %d before", got, before.ACLs().Len())
	}
}
