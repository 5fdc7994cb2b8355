// Package acl decides what a client may do, by Kafka's access control lists.
//
// A Set of ACLs never changes, and shares with its successor all that a change
// did not touch. A decision is a pure function of a Policy and a Set. It
// allocates nothing, and costs the length of the names in it, however many ACLs there are.
package acl

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/server/auth"
)

// Operation is something that is done to a resource.
type Operation = kmsg.ACLOperation

// The operations that requests need. All stands for each of them, and only in an ACL.
const (
	All             = kmsg.ACLOperationAll
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite

	// LastOperation is TwoPhaseCommit. Like those on tokens it can be stored, and no request needs it.
	LastOperation Operation = 15
)

// Operations is a set with one bit for each operation, as replies carry it.
type Operations int32

// Everything has every operation.
const Everything Operations = 1<<(LastOperation+1) - 1<<Read

// Has reports whether an operation is in the set.
func (o Operations) Has(op Operation) bool { return o&(1<<op) != 0 }

// Resource is something that ACLs protect. It need not exist.
type Resource struct {
	Type kmsg.ACLResourceType
	Name string
}

const lastType = kmsg.ACLResourceTypeUser

// Cluster is the one resource of its type.
var Cluster = Resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"}

// Topic returns the resource of a topic.
func Topic(name string) Resource { return Resource{kmsg.ACLResourceTypeTopic, name} }

// Group returns the resource of a group.
func Group(id string) Resource { return Resource{kmsg.ACLResourceTypeGroup, id} }

// TransactionalID returns the resource of a transactional id.
func TransactionalID(id string) Resource { return Resource{kmsg.ACLResourceTypeTransactionalId, id} }

const (
	// Wildcard is every host, and as a literal name every resource of a type.
	Wildcard = "*"
	// Everyone stands for every principal.
	Everyone auth.Principal = "User:" + Wildcard

	// MaxTextBytes bounds each of an ACL's name, principal and host.
	MaxTextBytes = 512
)

// Pattern is the resources that an ACL covers.
type Pattern struct {
	Resource
	Kind kmsg.ACLResourcePatternType // literal or prefixed
}

// ACL allows or denies an operation to a principal. Its fields are its identity.
type ACL struct {
	Pattern
	Principal  auth.Principal
	Host       string // Wildcard, an address, or a range such as 10.0.0.0/8; anything else matches no client
	Operation  Operation
	Permission kmsg.ACLPermissionType
}

// Check says why an ACL cannot be stored.
func (a ACL) Check() error {
	switch {
	case a.Type <= kmsg.ACLResourceTypeAny || a.Type > lastType:
		return fmt.Errorf("an ACL cannot have the resource type %d; name one, such as topic or group", a.Type)
	case a.Kind != kmsg.ACLResourcePatternTypeLiteral && a.Kind != kmsg.ACLResourcePatternTypePrefixed:
		return fmt.Errorf("an ACL cannot have the pattern type %d; use literal or prefixed", a.Kind)
	case a.Operation < All || a.Operation > LastOperation:
		return fmt.Errorf("an ACL cannot have the operation %d; name one, or all", a.Operation)
	case a.Permission != kmsg.ACLPermissionTypeAllow && a.Permission != kmsg.ACLPermissionTypeDeny:
		return fmt.Errorf("an ACL cannot have the permission type %d; use allow or deny", a.Permission)
	case max(len(a.Name), len(a.Principal), len(a.Host)) > MaxTextBytes:
		return fmt.Errorf(
			"an ACL's name, principal and host have at most %d bytes each; cover a longer name with a prefix",
			MaxTextBytes)
	case a.Name == "":
		return errors.New("an ACL needs the name of a resource, or * for all")
	case a.Type == Cluster.Type && a.Name != Cluster.Name:
		return fmt.Errorf("the cluster's name in an ACL is %s, not %q", Cluster.Name, a.Name)
	case !strings.Contains(string(a.Principal), ":"):
		return fmt.Errorf("the principal %q has no type; put User: before a user's name", a.Principal)
	case a.Host == "":
		return errors.New("an ACL needs a host, or * for all")
	case strings.Contains(a.Host, "/") && !rangeOf(a.Host).IsValid():
		return fmt.Errorf("the host %q is no range of addresses; write one like 10.0.0.0/8 or 2001:db8::/32", a.Host)
	default:
		return nil
	}
}

// rangeOf returns the addresses that a host stands for, which are none unless it is an address or a range.
func rangeOf(host string) netip.Prefix {
	if addr, err := netip.ParseAddr(host); err == nil {
		addr = plain(addr)
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	if addresses, err := netip.ParsePrefix(host); err == nil && !addresses.Addr().Is4In6() {
		return addresses
	}
	return netip.Prefix{}
}

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// operations returns what the ACL decides. To allow a change is to allow a look, but to deny one denies no more.
func (a ACL) operations() Operations {
	switch named := Operations(1) << a.Operation; {
	case a.Operation == All:
		return Everything
	case a.Permission == kmsg.ACLPermissionTypeDeny:
		return named
	case a.Operation == Read || a.Operation == Write || a.Operation == Delete || a.Operation == Alter:
		return named | 1<<Describe
	case a.Operation == AlterConfigs:
		return named | 1<<DescribeConfigs
	default:
		return named
	}
}
