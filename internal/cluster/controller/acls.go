package controller

import (
	"context"
	"errors"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

const (
	maxACLs = 100_000
	// maxAlikeACLs bounds those of one principal on one name, which a decision goes through one by one.
	maxAlikeACLs = 1000
	// maxChangedACLs bounds what one request adds or removes. Kafka stops at the same count.
	maxChangedACLs = 10_000
	// maxACLFilters bounds a request, each of whose filters may take a look at every ACL.
	maxACLFilters = 1000
)

// CreateACLs adds those that are valid, and returns the outcome of each. To add one that exists is no error.
func (c *Controller) CreateACLs(ctx context.Context, acls []acl.ACL) ([]error, error) {
	if len(acls) > maxChangedACLs {
		return nil, kafka.Errorf(kerr.PolicyViolation,
			"a request can add at most %d ACLs, and this one has %d; split it", maxChangedACLs, len(acls))
	}
	var outcomes []error
	err := c.commit(ctx, false, func(d *decision) error {
		outcomes = d.createACLs(acls)
		return d.checkAllGuarded()
	})
	return outcomes, err
}

// checkGuarded keeps a node that has merely lost its settings from opening every topic to every client.
func checkGuarded(image *metadata.Image, node metadata.Node) error {
	if !node.Unguarded || image.ACLs().Len() == 0 {
		return nil
	}
	return errors.New("the cluster has ACLs, but this node would let every client do everything; " +
		"set acl.enable=true, or acl.enable=false if that is what you want")
}

// checkAllGuarded is the other half: no ACL is confirmed while a running node would not enforce it.
func (d *decision) checkAllGuarded() error {
	for _, node := range d.image.Nodes() {
		if node.Unguarded && !node.Fenced {
			return kafka.Errorf(kerr.SecurityDisabled,
				"node %d lets every client do everything, so ACLs would not hold; restart it with acl.enable=true",
				node.ID)
		}
	}
	return nil
}

func (d *decision) createACLs(acls []acl.ACL) []error {
	held, outcomes := d.image.ACLs(), make([]error, len(acls))
	for i, a := range acls {
		found, alike := held.Find(a)
		switch err := a.Check(); {
		case err != nil:
			outcomes[i] = kafka.Errorf(kerr.InvalidRequest, "%v", err)
		case found:
		case held.Len() >= maxACLs:
			outcomes[i] = kafka.Errorf(kerr.PolicyViolation,
				"a cluster has at most %d ACLs; remove some, or cover many names with one prefix", maxACLs)
		case alike >= maxAlikeACLs:
			outcomes[i] = kafka.Errorf(kerr.PolicyViolation,
				"a principal has at most %d ACLs on one name; cover many hosts with a range such as 10.0.0.0/8",
				maxAlikeACLs)
		default:
			held = held.With(a)
			d.write(metadata.AddACL{ACL: a})
			d.noteACL("added an ACL", a)
		}
	}
	return outcomes
}

// ACLRemoval is the answer for one filter. An ACL that two filters select is listed for both.
type ACLRemoval struct {
	Removed []acl.ACL
	Err     error
}

// DeleteACLs removes what the filters select. Each takes effect whole or not at all.
func (c *Controller) DeleteACLs(ctx context.Context, filters []acl.Filter) ([]ACLRemoval, error) {
	if len(filters) > maxACLFilters {
		return nil, kafka.Errorf(kerr.PolicyViolation,
			"a request can have at most %d filters, and this one has %d; split it", maxACLFilters, len(filters))
	}
	var removals []ACLRemoval
	err := c.commit(ctx, false, func(d *decision) error {
		removals = d.deleteACLs(filters)
		return nil
	})
	return removals, err
}

var errTooManyRemovals = kafka.Errorf(kerr.InvalidRequest,
	"a request can remove at most %d ACLs; narrow the filter, for example to one principal", maxChangedACLs)

func (d *decision) deleteACLs(filters []acl.Filter) []ACLRemoval {
	removals := make([]ACLRemoval, len(filters))
	gone := map[acl.ACL]bool{}
	room := maxChangedACLs
	for i, f := range filters {
		removals[i] = selectACLs(d.image.ACLs(), f, room)
		room -= len(removals[i].Removed)
		for _, a := range removals[i].Removed {
			if !gone[a] {
				gone[a] = true
				d.write(metadata.RemoveACL{ACL: a})
				d.noteACL("removed an ACL", a)
			}
		}
	}
	return removals
}

func selectACLs(held *acl.Set, f acl.Filter, room int) ACLRemoval {
	if err := f.Check(); err != nil {
		return ACLRemoval{Err: kafka.Errorf(kerr.InvalidRequest, "%v", err)}
	}
	var selected []acl.ACL
	for a := range held.Matching(f) {
		if len(selected) == room {
			return ACLRemoval{Err: errTooManyRemovals}
		}
		selected = append(selected, a)
	}
	return ACLRemoval{Removed: selected}
}

func (d *decision) noteACL(message string, a acl.ACL) {
	d.note(slog.LevelInfo, message, slog.String("principal", string(a.Principal)), slog.String("host", a.Host),
		slog.String("permission", a.Permission.String()), slog.String("operation", a.Operation.String()),
		slog.String("resource", a.Type.String()), slog.String("pattern", a.Kind.String()), slog.String("name", a.Name))
}
