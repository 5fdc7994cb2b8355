package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/tools/admin"
)

// Credentials holds the iteration count of each of a user's SCRAM credentials.
type Credentials map[kadm.ScramMechanism]int32

// Users returns the credentials of the named users that exist, or of all users.
func (c *Conn) Users(ctx context.Context, names ...string) (map[string]Credentials, error) {
	described, err := c.Admin.DescribeUserSCRAMs(ctx, names...)
	users := map[string]Credentials{}
	for name, user := range described {
		if errors.Is(user.Err, kerr.ResourceNotFound) {
			continue
		}
		err = cmp.Or(err, userRefusal(user.Err, user.ErrMessage))
		users[name] = Credentials{}
		for _, credential := range user.CredInfos {
			users[name][credential.Mechanism] = credential.Iterations
		}
	}
	return users, err
}

// SetUser replaces the credentials that a user has with wanted ones for a password, which
// is salted here and not sent. With none wanted it deletes the user.
func (c *Conn) SetUser(ctx context.Context, name string, has, wanted Credentials, password Secret) error {
	// Apache Kafka takes one change for a user in each request.
	for _, mechanism := range slices.Sorted(maps.Keys(wanted)) {
		upsert := kadm.UpsertSCRAM{
			User: name, Mechanism: mechanism, Iterations: wanted[mechanism], Password: string(password),
		}
		if err := c.alterUser(ctx, nil, []kadm.UpsertSCRAM{upsert}); err != nil {
			return err
		}
	}
	for _, mechanism := range slices.Sorted(maps.Keys(has)) {
		if _, stays := wanted[mechanism]; stays {
			continue
		}
		if err := c.alterUser(ctx, []kadm.DeleteSCRAM{{User: name, Mechanism: mechanism}}, nil); err != nil &&
			!errors.Is(err, kerr.ResourceNotFound) {
			return err
		}
	}
	c.AwaitChange(ctx, func() (bool, error) {
		users, err := c.Users(ctx, name)
		return maps.Equal(users[name], wanted), err
	})
	return nil
}

func (c *Conn) alterUser(ctx context.Context, deletions []kadm.DeleteSCRAM, upserts []kadm.UpsertSCRAM) error {
	altered, err := c.Admin.AlterUserSCRAMs(ctx, deletions, upserts)
	for _, user := range altered {
		err = cmp.Or(err, userRefusal(user.Err, user.ErrMessage))
	}
	return err
}

// userRefusal leaves out Kafka's message for a missing ACL, which is a dump of the request.
func userRefusal(err error, message string) error {
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return err
	}
	return admin.Refusal(err, message)
}
