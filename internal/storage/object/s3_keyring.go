package object

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/singleflight"
)

// renewRetry is the pause after a renewal that failed while the old credentials still hold.
const renewRetry = 10 * time.Second

// keyring holds the credentials, and renews them before they expire. The library's own chain would go on without any,
// wait without limit under its lock, and drop good ones when a renewal fails.
type keyring struct {
	signing  *credentials.Credentials // the library's view of held
	find     func(context.Context) (keys, error)
	patience time.Duration
	finding  singleflight.Group

	mu      sync.Mutex
	held    keys
	renewAt time.Time // zero is never
	doubted bool      // a server has refused a request since they were found
}

// keys is credentials, and where they are from.
type keys struct {
	credentials.Value
	source string
}

func (k keys) holdAt(now time.Time) bool {
	return k.AccessKeyID != "" && (k.Expiration.IsZero() || now.Before(k.Expiration))
}

func newKeyring(transport http.RoundTripper, patience time.Duration) *keyring {
	sources := keySources{getenv: os.Getenv, client: &http.Client{Transport: transport}}
	k := &keyring{find: sources.find, patience: patience}
	k.signing = credentials.New(heldKeys{k})
	return k
}

// ready returns once there are credentials to sign with. It waits only if those at hand are in doubt or expired.
func (k *keyring) ready(ctx context.Context) error {
	k.mu.Lock()
	now := time.Now()
	usable, due := k.held.holdAt(now) && !k.doubted, !k.renewAt.IsZero() && now.After(k.renewAt)
	k.mu.Unlock()
	if usable && !due {
		return nil
	}
	renewed := k.finding.DoChan("", func() (any, error) { return nil, k.renew() })
	if usable {
		return nil
	}
	select {
	case result := <-renewed:
		return result.Err
	case <-time.After(2 * k.patience): // nothing interrupts a profile's credential_process
		return fmt.Errorf("no credentials for the bucket have come in %v", 2*k.patience)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (k *keyring) renew() error {
	ctx, cancel := context.WithTimeout(context.Background(), k.patience)
	defer cancel()
	found, err := k.find(ctx)

	defer k.signing.Expire() // after the unlock, since the library takes its lock before ours
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	k.doubted = false
	switch {
	case err == nil && found.Expiration.IsZero():
		k.held, k.renewAt = found, time.Time{}
	case err == nil:
		k.held, k.renewAt = found, now.Add(max(found.Expiration.Sub(now)*3/4, renewRetry))
	case k.held.holdAt(now):
		k.renewAt = now.Add(renewRetry)
	case k.held.source != "" && errors.Is(err, errNoCredentials):
		return fmt.Errorf("the credentials from %s have expired, and it gives no new ones", k.held.source)
	default:
		return err
	}
	return nil
}

// doubt has the next request look for credentials again.
func (k *keyring) doubt() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.doubted = true
}

func (k *keyring) current() keys {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.held
}

// source says, for a message, where the credentials are from.
func (k *keyring) source() string { return k.current().source }

// redact takes the credentials out of a text.
func (k *keyring) redact(text string) string {
	held := k.current()
	for _, secret := range []string{held.SessionToken, held.SecretAccessKey, held.AccessKeyID} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "(hidden)")
		}
	}
	return text
}

// heldKeys is the library's provider of credentials. It never waits.
type heldKeys struct{ keyring *keyring }

func (h heldKeys) IsExpired() bool                      { return false }
func (h heldKeys) Retrieve() (credentials.Value, error) { return h.keyring.current().Value, nil }

func (h heldKeys) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return h.Retrieve()
}
