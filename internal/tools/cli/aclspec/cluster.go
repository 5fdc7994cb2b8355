package aclspec

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/admin"
)

var errIncomplete = errors.New("the broker did not answer for every ACL")

// orAny is a filter's form of a text.
func orAny(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// List returns the ACLs that any of the filters selects.
func List(ctx context.Context, cluster kmsg.Requestor, filters []ACL) ([]ACL, error) {
	var found []ACL
	for _, f := range filters {
		reply, err := (&kmsg.DescribeACLsRequest{
			ResourceType: f.Type, ResourceName: orAny(f.Name), ResourcePatternType: f.Pattern,
			Principal: orAny(f.Principal), Host: orAny(f.Host), Operation: f.Operation, PermissionType: f.Permission,
		}).RequestWith(ctx, cluster)
		if err == nil {
			err = refusal(reply.ErrorCode, reply.ErrorMessage)
		}
		if err != nil {
			return nil, err
		}
		for _, on := range reply.Resources {
			for _, a := range on.ACLs {
				found = append(found, ACL{
					Resource{on.ResourceType, on.ResourceName, on.ResourcePatternType}, a.Principal, a.Host,
					a.Operation, a.PermissionType,
				})
			}
		}
	}
	return sorted(found), nil
}

// Add returns the ACLs that the cluster took, and the first refusal of another. One that exists is taken again.
func Add(ctx context.Context, cluster kmsg.Requestor, acls []ACL) (added []ACL, refused error) {
	var request kmsg.CreateACLsRequest
	for _, a := range acls {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	reply, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return nil, err
	} else if len(reply.Results) != len(acls) {
		return nil, errIncomplete
	}
	for i, result := range reply.Results {
		if err := refusal(result.ErrorCode, result.ErrorMessage); err == nil {
			added = append(added, acls[i])
		} else if refused == nil {
			refused = err
		}
	}
	return added, refused
}

// Remove returns the ACLs that the filters removed, and the first refusal.
func Remove(ctx context.Context, cluster kmsg.Requestor, filters []ACL) (removed []ACL, refused error) {
	var request kmsg.DeleteACLsRequest
	for _, f := range filters {
		request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: f.Type, ResourceName: orAny(f.Name), ResourcePatternType: f.Pattern,
			Principal: orAny(f.Principal), Host: orAny(f.Host), Operation: f.Operation, PermissionType: f.Permission,
		})
	}
	reply, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return nil, err
	} else if len(reply.Results) != len(filters) {
		return nil, errIncomplete
	}
	succeeded := func(code int16, message *string) bool {
		if refused == nil {
			refused = refusal(code, message)
		}
		return code == 0
	}
	for _, result := range reply.Results {
		succeeded(result.ErrorCode, result.ErrorMessage)
		for _, a := range result.MatchingACLs {
			if succeeded(a.ErrorCode, a.ErrorMessage) {
				removed = append(removed, ACL{
					Resource{a.ResourceType, a.ResourceName, a.ResourcePatternType}, a.Principal, a.Host, a.Operation,
					a.PermissionType,
				})
			}
		}
	}
	return sorted(removed), refused
}

// refusal leaves out the messages that say less than our remedies. Kafka's for a missing ACL is a dump of the request.
func refusal(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if message == nil || errors.Is(err, kerr.SecurityDisabled) || errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return err
	}
	return admin.Refusal(err, *message)
}
