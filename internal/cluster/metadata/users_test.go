package metadata

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/partita-log/partita/internal/server/auth"
)

func TestUsersSurviveASnapshot(t *testing.T) {
	credentials := []auth.Credential{
		{Mechanism: auth.ScramSHA512, Iterations: 4096, Salt: "\xff\x00", StoredKey: "a", ServerKey: "b"},
	}
	before := step(t, Empty(), SetLoginState{"key", []string{"gone"}}, SetUser{"gone", credentials}, SetUser{
		"kept", credentials,
	}).After
	image := step(t, before, SetUser{Name: "gone"}).After
	decoded, err := DecodeSnapshot(image.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	users := decoded.Users()
	got := []any{
		before.Users().Len(), users.Len(), users.DecoyKey(), users.Bootstrapped(), users.Credentials("kept"),
		users.SampleCredentials(bytes.Repeat([]byte{0xff}, 32)),
	}
	if want := []any{2, 1, "key", []string{"gone"}, credentials, credentials}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
