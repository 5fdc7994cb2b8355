package acl

import (
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Filter selects ACLs. A nil field, and the value Any of the others, selects all.
type Filter struct {
	Type kmsg.ACLResourceType
	Name *string
	// Kind may also be Match, which selects every pattern that covers the resource called Name.
	Kind            kmsg.ACLResourcePatternType
	Principal, Host *string
	Operation       Operation
	Permission      kmsg.ACLPermissionType
}

// Any selects every ACL.
var Any = Filter{
	Type: kmsg.ACLResourceTypeAny, Kind: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny,
	Permission: kmsg.ACLPermissionTypeAny,
}

// Check refuses a filter that has a value without a meaning.
func (f Filter) Check() error {
	if f.Type < Any.Type || f.Type > lastType || f.Kind < Any.Kind || f.Kind > kmsg.ACLResourcePatternTypePrefixed ||
		f.Operation < Any.Operation || f.Operation > LastOperation || f.Permission < Any.Permission ||
		f.Permission > kmsg.ACLPermissionTypeAllow {
		return errors.New("the filter has an unknown resource type, pattern type, operation or permission type; " +
			"use any for those that do not matter")
	}
	return nil
}

// Matches reports whether the filter selects an ACL.
func (f Filter) Matches(a ACL) bool {
	return (f.Type == Any.Type || f.Type == a.Type) && f.matchesPattern(a.Pattern) &&
		(f.Principal == nil || *f.Principal == string(a.Principal)) && (f.Host == nil || *f.Host == a.Host) &&
		(f.Operation == Any.Operation || f.Operation == a.Operation) &&
		(f.Permission == Any.Permission || f.Permission == a.Permission)
}

func (f Filter) matchesPattern(p Pattern) bool {
	switch {
	case f.Kind != kmsg.ACLResourcePatternTypeMatch:
		return (f.Kind == Any.Kind || f.Kind == p.Kind) && (f.Name == nil || *f.Name == p.Name)
	case f.Name == nil:
		return true
	case p.Kind == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(*f.Name, p.Name)
	default:
		return p.Name == *f.Name || p.Name == Wildcard
	}
}
