package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// maxACLsRequestBytes admits as many ACLs as a request may add, with names of any usual length.
const maxACLsRequestBytes = 2 << 20

var errNoAuthorizer = kafka.Errorf(kerr.SecurityDisabled, "ACLs are switched off; set acl.enable=true on every node")

func (s *Server) admitToACLs(c *caller, op acl.Operation) error {
	if s.Policy == nil {
		return errNoAuthorizer
	}
	return s.authorize(c, op, acl.Cluster)
}

func (s *Server) describeACLs(_ context.Context, c *caller, req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	filter := acl.Filter{
		Type: req.ResourceType, Name: req.ResourceName, Kind: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	}
	resp, err := kmsg.NewPtrDescribeACLsResponse(), s.admitToACLs(c, acl.Describe)
	if fault := filter.Check(); err == nil && fault != nil {
		err = kafka.Errorf(kerr.InvalidRequest, "%v", fault)
	}
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = kafka.Code(err), kafka.Message(err)
		return resp
	}
	resp.ErrorMessage = new("") // Kafka's is empty on success, not null
	places := map[acl.Pattern]int{}
	for a := range s.Image().ACLs().Matching(filter) {
		at, seen := places[a.Pattern]
		if !seen {
			at, places[a.Pattern] = len(places), len(places)
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Kind,
			})
		}
		resp.Resources[at].ACLs = append(resp.Resources[at].ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: string(a.Principal), Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	return resp
}

func (s *Server) createACLs(ctx context.Context, c *caller, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	acls := make([]acl.ACL, len(req.Creations))
	for i, asked := range req.Creations {
		acls[i] = acl.ACL{
			Principal: auth.Principal(asked.Principal), Host: asked.Host, Operation: asked.Operation,
			Permission: asked.PermissionType,
		}
		acls[i].Type, acls[i].Name, acls[i].Kind = asked.ResourceType, asked.ResourceName, asked.ResourcePatternType
	}
	outcomes, err := []error(nil), s.admitToACLs(c, acl.Alter)
	if err == nil {
		outcomes, err = s.Controller.CreateACLs(ctx, acls)
	}
	resp := kmsg.NewPtrCreateACLsResponse()
	for i := range acls {
		outcome := err
		if err == nil {
			outcome = outcomes[i]
		}
		resp.Results = append(resp.Results, kmsg.CreateACLsResponseResult{
			ErrorCode: kafka.Code(outcome), ErrorMessage: kafka.Message(outcome),
		})
	}
	return resp
}

func (s *Server) deleteACLs(ctx context.Context, c *caller, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	filters := make([]acl.Filter, len(req.Filters))
	for i, asked := range req.Filters {
		filters[i] = acl.Filter{
			Type: asked.ResourceType, Name: asked.ResourceName, Kind: asked.ResourcePatternType,
			Principal: asked.Principal, Host: asked.Host, Operation: asked.Operation, Permission: asked.PermissionType,
		}
	}
	removals, err := []controller.ACLRemoval(nil), s.admitToACLs(c, acl.Alter)
	if err == nil {
		removals, err = s.Controller.DeleteACLs(ctx, filters)
	}
	resp := kmsg.NewPtrDeleteACLsResponse()
	for i := range filters {
		removal := controller.ACLRemoval{Err: err}
		if err == nil {
			removal = removals[i]
		}
		result := kmsg.DeleteACLsResponseResult{
			ErrorCode: kafka.Code(removal.Err), ErrorMessage: kafka.Message(removal.Err),
		}
		for _, a := range removal.Removed {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Kind,
				Principal: string(a.Principal), Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
			})
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}
