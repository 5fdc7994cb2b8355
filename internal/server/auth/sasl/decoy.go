package sasl

import (
	"crypto/sha3"
	"strings"

	"github.com/partita-log/partita/internal/server/auth"
)

// Directory is the users of a cluster at one moment.
type Directory interface {
	// Credentials returns nothing for a name that no user has.
	Credentials(user string) []auth.Credential
	// DecoyKey is a secret that all nodes share, and that never changes once there is a user.
	DecoyKey() string
	// SampleCredentials returns those of the user whom a random point selects, or nothing if there
	// are no users. Most points select the same user after another has been added or removed.
	SampleCredentials(point []byte) []auth.Credential
}

// decoys returns credentials that no password matches, for a name that no user
// may have. SCRAM shows a salt and an iteration count to anyone, and PLAIN the
// time that they take. So decoys are shaped like some real user's, and are the
// same at every attempt and on every node.
func decoys(users Directory, name string) []auth.Credential {
	var made []auth.Credential
	for _, model := range models(users, name) {
		made = append(made, imitate(users, name, model))
	}
	return made
}

// decoy is decoys for one mechanism.
func decoy(users Directory, name string, mechanism auth.Scram) auth.Credential {
	all := models(users, name)
	model, ok := find(all, mechanism)
	if !ok {
		model = all[0]
		model.Mechanism = mechanism
	}
	return imitate(users, name, model)
}

func models(users Directory, name string) []auth.Credential {
	const pointBytes, saltBytes = 32, 24
	if sample := users.SampleCredentials(derive(users, "model", name, pointBytes)); len(sample) > 0 {
		return sample
	}
	return []auth.Credential{
		{Mechanism: auth.ScramSHA256, Iterations: auth.MinIterations, Salt: string(make([]byte, saltBytes))},
	}
}

// saltAlphabets are those of Java's admin client and of auth.CredentialsFor. Other clients use any bytes.
var saltAlphabets = []string{"0123456789abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"}

func imitate(users Directory, name string, model auth.Credential) auth.Credential {
	salt := derive(users, model.Mechanism.String(), name, len(model.Salt))
	for _, alphabet := range saltAlphabets {
		if strings.Trim(model.Salt, alphabet) == "" {
			for i, b := range salt {
				salt[i] = alphabet[int(b)%len(alphabet)]
			}
			break
		}
	}
	noKey := string(make([]byte, model.Mechanism.NewHash().Size())) // nothing hashes to zeros
	return auth.Credential{
		Mechanism: model.Mechanism, Iterations: model.Iterations, Salt: string(salt), StoredKey: noKey,
		ServerKey: noKey,
	}
}

func derive(users Directory, purpose, name string, size int) []byte {
	return sha3.SumSHAKE256([]byte(users.DecoyKey()+"\x00"+purpose+"\x00"+name), size)
}
