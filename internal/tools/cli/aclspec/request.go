package aclspec

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

type operations = []kmsg.ACLOperation

const (
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	describe        = kmsg.ACLOperationDescribe
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	all             = kmsg.ACLOperationAll
)

var (
	// possible holds the operations that a broker ever checks on each type of resource.
	possible = map[kmsg.ACLResourceType]operations{
		kmsg.ACLResourceTypeTopic: {
			read, write, create, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter, describe, describeConfigs,
			alterConfigs, all,
		},
		kmsg.ACLResourceTypeGroup: {
			read, kmsg.ACLOperationDelete, describe, describeConfigs, alterConfigs, all,
		},
		kmsg.ACLResourceTypeTransactionalId: {write, describe, all},
		kmsg.ACLResourceTypeCluster: {
			create, kmsg.ACLOperationAlter, describe, kmsg.ACLOperationClusterAction, describeConfigs, alterConfigs,
			kmsg.ACLOperationIdempotentWrite, all,
		},
	}
	// The shortcuts of Kafka's own tool.
	producing = map[kmsg.ACLResourceType]operations{
		kmsg.ACLResourceTypeTopic: {write, describe, create}, kmsg.ACLResourceTypeTransactionalId: {write, describe},
	}
	consuming = map[kmsg.ACLResourceType]operations{
		kmsg.ACLResourceTypeTopic: {read, describe}, kmsg.ACLResourceTypeGroup: {read},
	}
)

// Request describes ACLs as the flags of `acl add` do.
type Request struct {
	Scope
	Allow, Deny, Hosts, Operations []string
	Producer, Consumer             bool
}

// ACLs returns one for each principal, host, resource and operation.
func (r Request) ACLs() ([]ACL, error) {
	resources, err := r.resources()
	if err != nil {
		return nil, err
	}
	if err := r.check(resources); err != nil {
		return nil, err
	}
	subjects, err := r.subjects()
	if err != nil {
		return nil, err
	}
	var acls []ACL
	for _, resource := range resources {
		wanted, err := r.operationsOn(resource.Type)
		if err != nil {
			return nil, err
		}
		for _, operation := range wanted {
			for _, acl := range subjects {
				acl.Resource, acl.Operation = resource, operation
				acls = append(acls, acl)
			}
		}
	}
	return sorted(acls), nil
}

func (r Request) check(resources []Resource) error {
	shortcut := r.Producer || r.Consumer
	switch {
	case len(r.Allow)+len(r.Deny) == 0:
		return render.Invalid("say whom it concerns, with --allow or --deny")
	case len(resources) == 0:
		return render.Invalid("say what it concerns, with --topic, --group, --transactional-id or --cluster")
	case !shortcut && len(r.Operations) == 0:
		return render.Invalid("say what may or may not be done, with --operation, --producer or --consumer")
	case shortcut && len(r.Operations) > 0:
		return render.Invalid(
			"--operation cannot be combined with --producer or --consumer; run the command once for each")
	case shortcut && len(r.Deny) > 0:
		return render.Invalid("--deny with --producer or --consumer would deny describe too, which both need; " +
			"deny --operation write or read")
	case shortcut && len(r.Topics) == 0:
		return render.Invalid("--producer and --consumer need --topic")
	case r.Consumer && len(r.Groups) == 0:
		return render.Invalid("--consumer needs --group")
	default:
		return nil
	}
}

// CheckNames refuses a star that the user takes for a wildcard and a broker does not.
func (s Scope) CheckNames() error {
	for _, name := range slices.Concat(s.Topics, s.Groups, s.TransactionalIDs) {
		if strings.HasSuffix(name, wildcard) && (name != wildcard || s.Prefixed) {
			return render.Invalid("the star in %q would match only a star; "+
				"give the start of the names with --prefixed, "+
				"or '*' alone without it", name)
		}
	}
	return nil
}

// subjects returns ACLs that lack only a resource and an operation.
func (r Request) subjects() ([]ACL, error) {
	hosts, err := each(r.Hosts, host)
	if err != nil {
		return nil, err
	} else if len(hosts) == 0 {
		hosts = []string{wildcard}
	}
	var subjects []ACL
	for permission, names := range map[kmsg.ACLPermissionType][]string{
		kmsg.ACLPermissionTypeAllow: r.Allow, kmsg.ACLPermissionTypeDeny: r.Deny,
	} {
		principals, err := each(names, principal)
		if err != nil {
			return nil, err
		}
		for _, who := range principals {
			for _, from := range hosts {
				subjects = append(subjects, ACL{Principal: who, Host: from, Permission: permission})
			}
		}
	}
	return subjects, nil
}

func (r Request) operationsOn(kind kmsg.ACLResourceType) (operations, error) {
	wanted, err := each(r.Operations, func(text string) (kmsg.ACLOperation, error) {
		operation, _ := kmsg.ParseACLOperation(text) // an unknown one is not among the possible
		if slices.Contains(possible[kind], operation) {
			return operation, nil
		}
		var words []string
		for _, operation := range possible[kind] {
			words = append(words, Word(operation))
		}
		return 0, render.Invalid("%q is not an operation on a %s; choose from %s",
			text, Word(kind), strings.Join(words, ", "))
	})
	if r.Producer {
		wanted = append(wanted, producing[kind]...)
	}
	if r.Consumer {
		wanted = append(wanted, consuming[kind]...)
	}
	if err == nil && len(wanted) == 0 {
		err = render.Invalid(
			"that shortcut gives nothing on a %s; leave out --%[1]s, or run the command again for it with --operation",
			Word(kind))
	}
	return wanted, err
}
