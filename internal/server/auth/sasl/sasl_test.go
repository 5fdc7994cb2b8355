package sasl

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/xdg-go/scram"

	"github.com/partita-log/partita/internal/server/auth"
)

// oneUser is a directory with only alice in it.
type oneUser []auth.Credential

func (u oneUser) DecoyKey() string                           { return "key" }
func (u oneUser) SampleCredentials([]byte) []auth.Credential { return u }
func (u oneUser) Credentials(name string) []auth.Credential {
	if name == "alice" {
		return u
	}
	return nil
}

func alice(t testing.TB, password string) oneUser {
	credentials, err := auth.CredentialsFor(password)
	if err != nil {
		t.Fatal(err)
	}
	return credentials
}

func TestDecoysLookLikeRealCredentials(t *testing.T) {
	for salt, form := range map[string]string{
		"1x9k0qzv4m": `^[0-9a-z]{10}$`, "QZ7ABC": `^[A-Z2-7]{6}$`, strings.Repeat("\xff", 64): `[^0-9A-Za-z]`,
	} {
		users := oneUser{{Mechanism: auth.ScramSHA512, Iterations: 8192, Salt: salt}}
		for _, mechanism := range []auth.Scram{auth.ScramSHA256, auth.ScramSHA512} {
			got := decoy(users, "bob", mechanism)
			if got.Iterations != 8192 || len(got.Salt) != len(salt) || !regexp.MustCompile(form).MatchString(got.Salt) {
				t.Errorf("%+v imitates the salt %q", got, salt)
			}
			if got != decoy(users, "bob", mechanism) || got == decoy(users, "carol", mechanism) {
				t.Errorf("the decoy for the salt %q does not follow from the name", salt)
			}
		}
	}
}

func TestPasswordReplacedDuringALogin(t *testing.T) {
	before := alice(t, "old")
	for want, after := range map[string]oneUser{"alice": before, "": alice(t, "new")} {
		client, _ := scram.SHA256.NewClient("alice", "old", "")
		conversation, exchange := client.NewConversation(), NewServer().Begin("SCRAM-SHA-256", nil)
		first, _ := conversation.Step("")
		challenge, _, _ := exchange.Step(t.Context(), before, []byte(first))
		proof, _ := conversation.Step(string(challenge))
		if _, user, err := exchange.Step(t.Context(), after, []byte(proof)); user != want {
			t.Errorf("got %q and %v, want %q", user, err, want)
		}
	}
}

func TestPlainWaitsForItsTurnToHash(t *testing.T) {
	server := NewServer()
	for server.deriving.TryAcquire(1) {
		t.Log("one more login is hashing")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, user, err := server.Begin(Plain, nil).Step(ctx, alice(t, "p"), []byte("\x00alice\x00p")); !errors.Is(err,
		context.DeadlineExceeded) {
		t.Errorf("got %q and %v, want it to wait", user, err)
	}
}

// FuzzLogin looks for messages that get in without the password.
func FuzzLogin(f *testing.F) {
	users := alice(f, "never guessed")
	for i := range users {
		users[i].Iterations = 1 // for speed
	}
	f.Add(Plain, "alice\x00alice\x00guess", "")
	f.Add("SCRAM-SHA-256", "n,a=alice,n=alice,r=abc", "c=biws,r=abc,p=AAAA")
	f.Add("SCRAM-SHA-512", "y,,n=bob=2C,r=abc,tokenauth=true", "c=eSws,r=,p=")
	f.Fuzz(func(t *testing.T, mechanism, first, second string) {
		exchange := NewServer().Begin(mechanism, nil)
		if exchange == nil {
			return
		}
		answer, user, err := exchange.Step(t.Context(), users, []byte(first))
		if err == nil && user == "" {
			nonce, _, _ := strings.Cut(string(answer), ",")
			_, user, err = exchange.Step(t.Context(), users, []byte(strings.Replace(second, "r=abc", nonce, 1)))
		}
		if user != "" || !errors.Is(err, ErrRefused) {
			t.Fatalf("got %q and %v, want a refusal", user, err)
		}
	})
}
