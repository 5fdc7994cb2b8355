package auth

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
)

// Scram is a SCRAM mechanism, numbered as in Kafka's admin requests and in stored credentials.
type Scram int8

// The mechanisms that a credential can be for.
const (
	ScramSHA256 Scram = 1
	ScramSHA512 Scram = 2
)

// Kafka's bounds on how often a password is hashed.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// Known reports whether the number stands for a mechanism. The other methods need one that does.
func (s Scram) Known() bool { return s == ScramSHA256 || s == ScramSHA512 }

func (s Scram) String() string {
	if s == ScramSHA256 {
		return "SCRAM-SHA-256"
	}
	return "SCRAM-SHA-512"
}

// NewHash returns the mechanism's hash function.
func (s Scram) NewHash() hash.Hash {
	if s == ScramSHA256 {
		return sha256.New()
	}
	return sha512.New()
}

// Credential is what is kept of a password (RFC 5802). It checks a login, and is not enough to make one.
type Credential struct {
	Mechanism                  Scram
	Iterations                 int32
	Salt, StoredKey, ServerKey string
}

// NewCredential derives a credential from a password that a client has salted.
func NewCredential(mechanism Scram, iterations int32, salt, saltedPassword []byte) Credential {
	keyed := func(label string) []byte {
		mac := hmac.New(mechanism.NewHash, saltedPassword)
		mac.Write([]byte(label))
		return mac.Sum(nil)
	}
	stored := mechanism.NewHash()
	stored.Write(keyed("Client Key"))
	return Credential{mechanism, iterations, string(salt), string(stored.Sum(nil)), string(keyed("Server Key"))}
}

// CredentialsFor salts a password anew for every mechanism.
func CredentialsFor(password string) ([]Credential, error) {
	var credentials []Credential
	for _, mechanism := range []Scram{ScramSHA256, ScramSHA512} {
		credential, err := Credential{Mechanism: mechanism, Iterations: MinIterations, Salt: rand.Text()}.with(password)
		if err != nil {
			return nil, err
		}
		credentials = append(credentials, credential)
	}
	return credentials, nil
}

// with returns the credential that a password has under this one's salt. As in
// Kafka and its clients, the password's bytes count as they are, without SASLprep.
func (c Credential) with(password string) (Credential, error) {
	salted, err := pbkdf2.Key(c.Mechanism.NewHash, password, []byte(c.Salt), int(c.Iterations),
		c.Mechanism.NewHash().Size())
	return NewCredential(c.Mechanism, c.Iterations, []byte(c.Salt), salted), err
}

// Matches reports whether the credential was made from a password. It takes milliseconds of CPU.
func (c Credential) Matches(password string) bool {
	candidate, err := c.with(password)
	return err == nil && hmac.Equal([]byte(candidate.StoredKey), []byte(c.StoredKey))
}
