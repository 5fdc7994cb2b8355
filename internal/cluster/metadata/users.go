package metadata

import (
	"crypto/sha256"
	"iter"

	"github.com/benbjohnson/immutable"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/server/auth"
)

const (
	kindSetUser       recordKind = 28
	kindSetLoginState recordKind = 29
)

// SetUser replaces all of a user's credentials, which are in the order of their mechanisms.
// With none it removes the user.
type SetUser struct {
	Name        string
	Credentials []auth.Credential
}

// SetLoginState replaces what the cluster knows about logins apart from its users.
type SetLoginState struct {
	DecoyKey     string   // makes the salts that are shown for names without a user
	Bootstrapped []string // the names that sasl.bootstrap.user has had, each of which it creates only once
}

// Users is who can log in. The zero value has nobody.
type Users struct {
	// byDigest is ordered by the hash of the name, which spreads users evenly for SampleCredentials.
	// It is nil if empty.
	byDigest *immutable.SortedMap[string, SetUser]
	state    SetLoginState
}

// Users returns who can log in.
func (m *Image) Users() *Users { return &m.users }

func digest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return string(sum[:])
}

// Len returns the number of users.
func (u *Users) Len() int {
	if u.byDigest == nil {
		return 0
	}
	return u.byDigest.Len()
}

// All visits each user's name and credentials, in no useful order.
func (u *Users) All() iter.Seq2[string, []auth.Credential] { return u.from("") }

func (u *Users) from(first string) iter.Seq2[string, []auth.Credential] {
	return func(yield func(string, []auth.Credential) bool) {
		if u.byDigest == nil {
			return
		}
		cursor := u.byDigest.Iterator()
		for cursor.Seek(first); !cursor.Done(); {
			if _, user, _ := cursor.Next(); !yield(user.Name, user.Credentials) {
				return
			}
		}
	}
}

// Credentials returns nothing for a name that no user has.
func (u *Users) Credentials(name string) []auth.Credential {
	if u.byDigest == nil {
		return nil
	}
	user, _ := u.byDigest.Get(digest(name))
	return user.Credentials
}

// SampleCredentials returns those of the user who follows a point on the ring of all users.
func (u *Users) SampleCredentials(point []byte) []auth.Credential {
	for _, first := range []string{string(point), ""} {
		for _, credentials := range u.from(first) {
			return credentials
		}
	}
	return nil
}

// DecoyKey is empty until the first user is created.
func (u *Users) DecoyKey() string { return u.state.DecoyKey }

// Bootstrapped returns the names that sasl.bootstrap.user has had.
func (u *Users) Bootstrapped() []string { return u.state.Bootstrapped }

func (SetUser) kind() recordKind       { return kindSetUser }
func (SetLoginState) kind() recordKind { return kindSetLoginState }

func (r SetUser) applyTo(b *builder) error {
	users := b.users.byDigest
	if users == nil {
		users = immutable.NewSortedMap[string, SetUser](byText{})
	}
	if len(r.Credentials) > 0 {
		users = users.Set(digest(r.Name), r)
	} else {
		users = users.Delete(digest(r.Name))
		if users.Len() == 0 {
			users = nil
		}
	}
	b.users.byDigest = users
	return nil
}

func (r SetLoginState) applyTo(b *builder) error {
	b.users.state = r
	return nil
}

func (r SetUser) appendBody(dst []byte) []byte {
	dst = kbin.AppendCompactArrayLen(appendText(dst, r.Name), len(r.Credentials))
	for _, c := range r.Credentials {
		dst = kbin.AppendVarint(kbin.AppendInt8(dst, int8(c.Mechanism)), c.Iterations)
		dst = appendText(appendText(appendText(dst, c.Salt), c.StoredKey), c.ServerKey)
	}
	return dst
}

func (r SetLoginState) appendBody(dst []byte) []byte {
	dst = kbin.AppendCompactArrayLen(appendText(dst, r.DecoyKey), len(r.Bootstrapped))
	for _, name := range r.Bootstrapped {
		dst = appendText(dst, name)
	}
	return dst
}

// appendTo writes the records that rebuild the users.
func (u *Users) appendTo(dst []byte) []byte {
	if u.state.DecoyKey != "" || len(u.state.Bootstrapped) > 0 {
		dst = appendRecord(dst, u.state)
	}
	for name, credentials := range u.All() {
		dst = appendRecord(dst, SetUser{name, credentials})
	}
	return dst
}

func (d *decoder) credential() auth.Credential {
	return auth.Credential{
		Mechanism: auth.Scram(d.Int8()), Iterations: d.Varint(),
		Salt: d.CompactString(), StoredKey: d.CompactString(), ServerKey: d.CompactString(),
	}
}
