package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// maxUsersRequestBytes admits a few thousand users at a time.
const maxUsersRequestBytes = 512 << 10

var (
	errNoSuchUser    = kafka.Errorf(kerr.ResourceNotFound, "no user has this name")
	errUserNamedMore = kafka.Errorf(kerr.DuplicateResource, "the request names this user more than once")
)

func (s *Server) describeUserSCRAMCredentials(
	_ context.Context, c *caller, req *kmsg.DescribeUserSCRAMCredentialsRequest,
) *kmsg.DescribeUserSCRAMCredentialsResponse {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	if err := s.authorize(c, acl.Describe, acl.Cluster); err != nil {
		resp.ErrorCode, resp.ErrorMessage = kafka.Code(err), kafka.Message(err)
		for range req.Users { // as in Kafka, without their names
			resp.Results = append(resp.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{
				ErrorCode: resp.ErrorCode,
			})
		}
		return resp
	}
	users, times := s.Image().Users(), map[string]int{}
	var names []string
	for _, asked := range req.Users {
		times[asked.Name]++
		if times[asked.Name] == 1 {
			names = append(names, asked.Name)
		}
	}
	if len(names) == 0 {
		for name := range users.All() {
			names = append(names, name)
		}
		slices.Sort(names)
	}
	for _, name := range names {
		result, credentials := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}, users.Credentials(name)
		var err error
		switch {
		case times[name] > 1:
			credentials, err = nil, errUserNamedMore
		case len(credentials) == 0:
			err = errNoSuchUser
		}
		result.ErrorCode, result.ErrorMessage = kafka.Code(err), kafka.Message(err)
		for _, held := range credentials {
			result.CredentialInfos = append(result.CredentialInfos,
				kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
					Mechanism: int8(held.Mechanism), Iterations: held.Iterations,
				})
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func (s *Server) alterUserSCRAMCredentials(
	ctx context.Context, c *caller, req *kmsg.AlterUserSCRAMCredentialsRequest,
) *kmsg.AlterUserSCRAMCredentialsResponse {
	changes := userChanges(req)
	resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	var outcomes []error
	if err := s.authorize(c, acl.Alter, acl.Cluster); err != nil {
		outcomes = slices.Repeat([]error{err}, len(changes))
	} else {
		outcomes = s.Controller.AlterUsers(ctx, changes)
	}
	for i, err := range outcomes {
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{
			User: changes[i].Name, ErrorCode: kafka.Code(err), ErrorMessage: kafka.Message(err),
		})
	}
	return resp
}

// userChanges gathers a request's items by user.
func userChanges(req *kmsg.AlterUserSCRAMCredentialsRequest) []controller.UserChange {
	var changes []controller.UserChange
	positions := map[string]int{}
	of := func(name string) *controller.UserChange {
		if _, ok := positions[name]; !ok {
			positions[name], changes = len(changes), append(changes, controller.UserChange{Name: name})
		}
		return &changes[positions[name]]
	}
	for _, item := range req.Deletions {
		change := of(item.Name)
		change.Remove = append(change.Remove, auth.Scram(item.Mechanism))
	}
	for _, item := range req.Upsertions {
		change := of(item.Name)
		change.Set = append(change.Set, controller.SaltedPassword{
			Mechanism: auth.Scram(item.Mechanism), Iterations: item.Iterations, Salt: item.Salt,
			Salted: item.SaltedPassword,
		})
	}
	return changes
}
