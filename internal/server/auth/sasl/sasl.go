// Package sasl is the server's side of PLAIN and SCRAM logins. Both check the same salted
// credentials, and PLAIN also the passwords that a listener's JAAS line lists.
package sasl

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/xdg-go/scram"
	"golang.org/x/sync/semaphore"

	"github.com/partita-log/partita/internal/server/auth"
)

// Plain is the name of the mechanism that sends the password itself.
const Plain = "PLAIN"

// ErrRefused marks a login that has failed. The text around it is for the
// broker's log alone, and has nothing of what an unknown user sent.
var ErrRefused = errors.New("a login was refused")

var (
	errMalformed = fmt.Errorf("%w: its message is malformed; check the client's sasl.mechanism, user name and password",
		ErrRefused)
	errProxy = fmt.Errorf("%w: it asks to act as another user; leave its authorization id empty", ErrRefused)
)

// Server begins logins. It is safe for concurrent use.
type Server struct {
	// deriving keeps PLAIN, whose hashing falls to the broker, to half of the processors.
	deriving *semaphore.Weighted
}

// NewServer returns a server that owns no goroutine.
func NewServer() *Server {
	return &Server{semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2)))}
}

// Exchange is one login.
type Exchange interface {
	// Step answers the client's next message. User is empty until the login has
	// succeeded. After that, or after an error, the exchange is over.
	Step(ctx context.Context, users Directory, message []byte) (answer []byte, user string, err error)
}

// Begin starts a login, or returns nil for a mechanism that is not served.
// Listed has the listener's own passwords for PLAIN, by user. No other password counts for such a user.
func (s *Server) Begin(mechanism string, listed map[string]string) Exchange {
	if mechanism == Plain {
		return plainExchange{s, listed}
	}
	for _, known := range []auth.Scram{auth.ScramSHA256, auth.ScramSHA512} {
		if mechanism == known.String() {
			return &scramExchange{mechanism: known}
		}
	}
	return nil
}

// plainExchange follows RFC 4616.
type plainExchange struct {
	*Server
	listed map[string]string
}

func (e plainExchange) Step(ctx context.Context, users Directory, message []byte) ([]byte, string, error) {
	parts := strings.SplitN(string(message), "\x00", 4)
	if len(parts) != 3 || parts[1] == "" || parts[2] == "" {
		return nil, "", errMalformed
	}
	actAs := parts[0]
	user := parts[1]
	password := parts[2]
	if actAs != "" && actAs != user {
		return nil, "", errProxy
	}
	if err := e.deriving.Acquire(ctx, 1); err != nil {
		return nil, "", err
	}
	defer e.deriving.Release(1)
	listed, isListed := e.listed[user]
	if isListed && samePassword(listed, password) {
		return nil, user, nil
	}
	// Every refusal hashes, so its time does not tell whether the user exists or where.
	own := users.Credentials(user)
	checked := decoys(users, user)
	if len(own) > 0 {
		checked = own
	}
	matches := slices.ContainsFunc(checked, func(c auth.Credential) bool { return c.Matches(password) })
	if !matches || len(own) == 0 || isListed {
		return nil, "", refusal(user, len(own) > 0 || isListed)
	}
	return nil, user, nil
}

// samePassword compares digests, so that its time shows not even the length.
func samePassword(a, b string) bool {
	digestA, digestB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(digestA[:], digestB[:]) == 1
}

func refusal(user string, exists bool) error {
	if !exists {
		return fmt.Errorf("%w: no user has that name", ErrRefused) // which may be a password in the wrong field
	}
	return fmt.Errorf("%w: the password for %q is wrong", ErrRefused, user)
}

// scramExchange follows RFC 5802, without channel binding.
type scramExchange struct {
	mechanism    auth.Scram
	conversation *scram.ServerConversation // nil before the first message
	offered      auth.Credential
}

func (e *scramExchange) Step(_ context.Context, users Directory, message []byte) ([]byte, string, error) {
	if e.conversation == nil {
		answer, err := e.first(users, string(message))
		return []byte(answer), "", err
	}
	answer, _ := e.conversation.Step(string(message)) // Valid tells; the error would quote the message
	user := e.conversation.Username()
	own := users.Credentials(user)
	_, hasMechanism := find(own, e.mechanism)
	switch {
	case e.conversation.Valid() && slices.Contains(own, e.offered): // it may have been replaced since the first message
		return []byte(answer), user, nil
	case len(own) > 0 && !hasMechanism:
		return nil, "", fmt.Errorf("%w: %q has no %s credential; add one, or use the other SCRAM mechanism",
			ErrRefused, user, e.mechanism)
	case answer == scram.ErrOtherError:
		return nil, "", fmt.Errorf("%w: its proof is for another nonce, as that of librdkafka before 2.6.1 is; "+
			"upgrade the client, or use PLAIN over TLS", ErrRefused)
	default:
		return nil, "", refusal(user, len(own) > 0)
	}
}

func (e *scramExchange) first(users Directory, message string) (string, error) {
	server, err := scram.HashGeneratorFcn(e.mechanism.NewHash).NewServer(func(
		user string,
	) (scram.StoredCredentials, error) {
		e.offered = decoy(users, user, e.mechanism)
		if own, ok := find(users.Credentials(user), e.mechanism); ok {
			e.offered = own
		}
		return scram.StoredCredentials{
			KeyFactors: scram.KeyFactors{Salt: e.offered.Salt, Iters: int(e.offered.Iterations)},
			StoredKey:  []byte(e.offered.StoredKey), ServerKey: []byte(e.offered.ServerKey),
		}, nil
	})
	if err != nil {
		return "", err
	}
	e.conversation = server.NewConversation()
	answer, err := e.conversation.Step(message)
	switch actAs := e.conversation.AuthzID(); {
	case err != nil:
		return "", errMalformed
	case actAs != "" && actAs != e.conversation.Username():
		return "", errProxy
	default:
		return answer, nil
	}
}

func find(credentials []auth.Credential, mechanism auth.Scram) (auth.Credential, bool) {
	if i := slices.IndexFunc(credentials, func(c auth.Credential) bool { return c.Mechanism == mechanism }); i >= 0 {
		return credentials[i], true
	}
	return auth.Credential{}, false
}
