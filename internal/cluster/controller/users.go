package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth"
)

const (
	maxUsers         = 50_000
	maxUserNameBytes = 255
	maxSaltBytes     = 255
)

// UserChange is all that one request asks for one user. It takes effect whole or not at all.
type UserChange struct {
	Name   string
	Remove []auth.Scram
	Set    []SaltedPassword
}

// SaltedPassword is what a client sends in place of a password. It would do for a login, so it is never stored.
type SaltedPassword struct {
	Mechanism    auth.Scram
	Iterations   int32
	Salt, Salted []byte
}

// AlterUsers makes changes, each to another user, and returns the outcome of each.
func (c *Controller) AlterUsers(ctx context.Context, changes []UserChange) []error {
	var outcomes []error
	err := c.commit(ctx, false, func(d *decision) error {
		outcomes = d.alterUsers(changes, rand.Text())
		return nil
	})
	if err != nil {
		return slices.Repeat([]error{err}, len(changes))
	}
	return outcomes
}

func (d *decision) alterUsers(changes []UserChange, decoyKey string) []error {
	users, outcomes := d.image.Users(), make([]error, len(changes))
	count := users.Len()
	for i, change := range changes {
		before := users.Credentials(change.Name)
		after, err := change.applyTo(before)
		if err == nil && len(before) == 0 && count >= maxUsers {
			err = kafka.Errorf(kerr.PolicyViolation, "a cluster has at most %d users; delete some first", maxUsers)
		}
		outcomes[i] = err
		if err == nil {
			count += min(len(after), 1) - min(len(before), 1)
			d.write(metadata.SetUser{Name: change.Name, Credentials: after})
			d.note(slog.LevelInfo, "changed a user's credentials",
				slog.String("user", change.Name), slog.Int("mechanisms", len(after)))
		}
	}
	if count > 0 && users.DecoyKey() == "" {
		d.write(metadata.SetLoginState{DecoyKey: decoyKey})
	}
	return outcomes
}

func (change UserChange) applyTo(before []auth.Credential) ([]auth.Credential, error) {
	if err := checkUserName(change.Name); err != nil {
		return nil, err
	}
	named := slices.Clone(change.Remove)
	for _, p := range change.Set {
		named = append(named, p.Mechanism)
	}
	for i, mechanism := range named {
		held := slices.ContainsFunc(before, func(c auth.Credential) bool { return c.Mechanism == mechanism })
		switch {
		case !mechanism.Known():
			return nil, kafka.Errorf(kerr.UnsupportedSaslMechanism,
				"there is no SCRAM mechanism %d; use SCRAM-SHA-256 or SCRAM-SHA-512", mechanism)
		case slices.Contains(named[:i], mechanism):
			return nil, kafka.Errorf(kerr.DuplicateResource,
				"the request changes the user's %s credential twice; name it once", mechanism)
		case i < len(change.Remove) && !held:
			return nil, kafka.Errorf(kerr.ResourceNotFound, "the user has no %s credential to delete", mechanism)
		}
	}
	after := slices.DeleteFunc(slices.Clone(before), func(c auth.Credential) bool {
		return slices.Contains(named, c.Mechanism)
	})
	for _, p := range change.Set {
		if err := p.check(); err != nil {
			return nil, err
		}
		after = append(after, auth.NewCredential(p.Mechanism, p.Iterations, p.Salt, p.Salted))
	}
	slices.SortFunc(after, func(a, b auth.Credential) int { return cmp.Compare(a.Mechanism, b.Mechanism) })
	return after, nil
}

func (p SaltedPassword) check() error {
	switch size := p.Mechanism.NewHash().Size(); {
	case p.Iterations < auth.MinIterations || p.Iterations > auth.MaxIterations:
		return kafka.Errorf(kerr.UnacceptableCredential, "a credential has %d to %d iterations, not %d",
			auth.MinIterations, auth.MaxIterations, p.Iterations)
	case len(p.Salt) == 0 || len(p.Salt) > maxSaltBytes:
		return kafka.Errorf(kerr.UnacceptableCredential, "a salt has 1 to %d bytes, not %d", maxSaltBytes, len(p.Salt))
	case len(p.Salted) != size:
		return kafka.Errorf(kerr.UnacceptableCredential, "a salted password for %s has %d bytes, not %d",
			p.Mechanism, size, len(p.Salted))
	default:
		return nil
	}
}

func checkUserName(name string) error {
	if name == "" || len(name) > maxUserNameBytes || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, unicode.IsControl) {
		return kafka.Errorf(kerr.UnacceptableCredential,
			"a user's name is 1 to %d bytes of UTF-8, without control characters", maxUserNameBytes)
	}
	return nil
}

// BootstrapUser creates a user, once in the cluster's life: a restart neither
// resets a password that was changed nor brings back a user who was deleted.
// It asks for the credentials only if it needs them, and waits for a quorum until ctx ends.
func (c *Controller) BootstrapUser(
	ctx context.Context, name string, credentials func() ([]auth.Credential, error),
) error {
	for !slices.Contains(c.options.Quorum.Image().Users().Bootstrapped(), name) {
		var refusal error
		err := c.commit(ctx, false, func(d *decision) error {
			refusal = d.bootstrapUser(name, credentials, rand.Text())
			return refusal
		})
		if err == nil || refusal != nil || c.options.Peers == nil ||
			!clock.Sleep(ctx, c.options.Settings().HeartbeatInterval) {
			return err
		}
	}
	return nil
}

func (d *decision) bootstrapUser(name string, credentials func() ([]auth.Credential, error), decoyKey string) error {
	users := d.image.Users()
	if err := checkUserName(name); err != nil || slices.Contains(users.Bootstrapped(), name) {
		return err
	}
	if len(users.Credentials(name)) == 0 {
		made, err := credentials()
		if err != nil {
			return err
		}
		d.write(metadata.SetUser{Name: name, Credentials: made})
		d.note(slog.LevelInfo, "created the user that sasl.bootstrap.user names", slog.String("user", name))
	}
	d.write(metadata.SetLoginState{
		DecoyKey: cmp.Or(users.DecoyKey(), decoyKey), Bootstrapped: slices.Concat(users.Bootstrapped(), []string{name}),
	})
	return nil
}
