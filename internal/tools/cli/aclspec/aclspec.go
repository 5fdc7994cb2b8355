// Package aclspec turns what a user asks of `partita acl` into Kafka's ACLs, and exchanges those with a cluster.
package aclspec

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	wildcard    = "*"
	clusterName = "kafka-cluster"
)

// Resource is what an ACL is about.
type Resource struct {
	Type    kmsg.ACLResourceType
	Name    string
	Pattern kmsg.ACLResourcePatternType
}

// ACL allows or denies one operation. As a filter, it has empty texts and Kafka's ANY for what may be anything.
type ACL struct {
	Resource
	Principal, Host string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// sorted orders ACLs by principal and then by resource, and drops repeats.
func sorted(acls []ACL) []ACL {
	slices.SortFunc(acls, func(a, b ACL) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Pattern, b.Pattern),
			cmp.Compare(a.Permission, b.Permission), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Host, b.Host))
	})
	return slices.Compact(acls)
}

// Word spells one of Kafka's constants as flags and output do: DESCRIBE_CONFIGS is describe-configs.
func Word(constant fmt.Stringer) string {
	return strings.ReplaceAll(strings.ToLower(constant.String()), "_", "-")
}

// Scope names resources.
type Scope struct {
	Topics, Groups, TransactionalIDs []string
	Cluster, Prefixed                bool
}

func (s Scope) resources() ([]Resource, error) {
	pattern := kmsg.ACLResourcePatternTypeLiteral
	if s.Prefixed {
		pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	var resources []Resource
	for _, named := range []struct {
		kind  kmsg.ACLResourceType
		names []string
	}{
		{kmsg.ACLResourceTypeTopic, s.Topics}, {kmsg.ACLResourceTypeGroup, s.Groups},
		{kmsg.ACLResourceTypeTransactionalId, s.TransactionalIDs},
	} {
		for _, name := range named.names {
			if name == "" {
				return nil, render.Invalid("--%s cannot be empty; give a name, or '*' for all", Word(named.kind))
			}
			resources = append(resources, Resource{named.kind, name, pattern})
		}
	}
	if s.Prefixed && len(resources) == 0 {
		return nil, render.Invalid("--prefixed needs --topic, --group or --transactional-id")
	}
	if s.Cluster {
		resources = append(resources, Resource{
			kmsg.ACLResourceTypeCluster, clusterName, kmsg.ACLResourcePatternTypeLiteral,
		})
	}
	return resources, nil
}

// Filters returns what selects the ACLs of the principals on the scope; without either, it selects any.
// If applying, a name also selects the wildcard and the prefixes that cover it.
func (s Scope) Filters(principals []string, applying bool) ([]ACL, error) {
	resources, err := s.resources()
	if err != nil {
		return nil, err
	}
	if len(resources) == 0 {
		resources = []Resource{{Type: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny}}
	}
	principals, err = each(principals, principal)
	if err != nil {
		return nil, err
	} else if len(principals) == 0 {
		principals = []string{""}
	}
	var filters []ACL
	for _, resource := range resources {
		if applying && resource.Pattern == kmsg.ACLResourcePatternTypeLiteral {
			resource.Pattern = kmsg.ACLResourcePatternTypeMatch
		}
		for _, who := range principals {
			filters = append(filters, ACL{
				Resource: resource, Principal: who, Operation: kmsg.ACLOperationAny,
				Permission: kmsg.ACLPermissionTypeAny,
			})
		}
	}
	return filters, nil
}

func each[T any](texts []string, parse func(string) (T, error)) ([]T, error) {
	parsed := make([]T, len(texts))
	for i, text := range texts {
		var err error
		parsed[i], err = parse(text)
		if err != nil {
			return nil, err
		}
	}
	return parsed, nil
}

// principal takes a bare name for a user's. It also mends "user:", which a broker would store and never match.
func principal(text string) (string, error) {
	kind, name, typed := strings.Cut(text, ":")
	if !typed || strings.Contains(kind, "=") { // a certificate's subject may hold a colon
		kind, name = "User", text
	} else if strings.EqualFold(kind, "User") {
		kind = "User"
	}
	if kind == "" || name == "" || strings.TrimSpace(name) != name {
		return "", render.Invalid("%q is not a principal; give a user's name, User:NAME, or '*' for everyone", text)
	}
	return kind + ":" + name, nil
}

// host spells an address as Java does, because Apache Kafka compares the text.
func host(text string) (string, error) {
	address, err := netip.ParseAddr(text)
	address = address.Unmap()
	switch {
	case text == wildcard:
		return text, nil
	case err != nil:
		return "", render.Invalid(
			"--host takes an IP address or '*', not %q; a broker does not look up its clients' names",
			text)
	case address.Is4():
		return address.String(), nil
	}
	var groups []string
	bytes := address.As16()
	for pair := range slices.Chunk(bytes[:], 2) {
		groups = append(groups, fmt.Sprintf("%x", int(pair[0])<<8|int(pair[1])))
	}
	return strings.Join(groups, ":"), nil
}
