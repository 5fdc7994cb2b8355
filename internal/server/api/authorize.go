package api

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

func (c *caller) client() acl.Client { return acl.Client{Principal: c.Principal, Addr: c.addr} }

// allowed returns all that the caller may do to a resource.
func (s *Server) allowed(c *caller, r acl.Resource) acl.Operations {
	if s.Policy == nil {
		return acl.Everything
	}
	return s.Policy.Allowed(s.Image().ACLs(), c.client(), r)
}

// may is for where the answer no is not a refusal: something is left out of a list, or another ACL would do.
func (s *Server) may(c *caller, op acl.Operation, r acl.Resource) bool {
	return s.allowed(c, r).Has(op)
}

// authorize returns the refusal of something that the caller may not do, and logs it.
// Ask before looking for the resource, or the answer would tell whether it exists.
func (s *Server) authorize(c *caller, op acl.Operation, r acl.Resource) error {
	if s.Policy == nil || s.may(c, op, r) {
		return nil
	}
	return s.deny(c, op, r)
}

// authorizeTopic is authorize for an operation that an ACL on the cluster allows on every topic.
func (s *Server) authorizeTopic(c *caller, op acl.Operation, name string, clusterOp acl.Operation) error {
	if s.may(c, clusterOp, acl.Cluster) {
		return nil
	}
	return s.authorize(c, op, acl.Topic(name))
}

func (s *Server) deny(c *caller, op acl.Operation, r acl.Resource) error {
	s.denials.log(s.Logger, denial{c.Principal, c.Host, op, r})
	switch r.Type {
	case kmsg.ACLResourceTypeTopic:
		return topicDenials[op]
	case kmsg.ACLResourceTypeGroup:
		return groupDenials[op]
	case kmsg.ACLResourceTypeTransactionalId:
		return transactionDenials[op]
	default:
		return clusterDenials[op]
	}
}

// Denials do not name the resource, of which a client may know only the id.
var (
	topicDenials       = denialsOn("topic", kerr.TopicAuthorizationFailed)
	groupDenials       = denialsOn("group", kerr.GroupAuthorizationFailed)
	transactionDenials = denialsOn("transactional id", kerr.TransactionalIDAuthorizationFailed)
	clusterDenials     = denialsOn("cluster", kerr.ClusterAuthorizationFailed)
)

func denialsOn(resource string, code *kerr.Error) (errs [acl.LastOperation + 1]error) {
	for op := range acl.LastOperation + 1 {
		errs[op] = &kafka.Error{
			Code: code,
			Message: fmt.Sprintf("this client is not allowed %s on the %s; an administrator can add an ACL",
				op, resource),
		}
	}
	return errs
}

// The operations that mean something for each type of resource.
const (
	topicOperations acl.Operations = 1<<acl.Read | 1<<acl.Write | 1<<acl.Create | 1<<acl.Delete | 1<<acl.Alter |
		1<<acl.Describe | 1<<acl.DescribeConfigs | 1<<acl.AlterConfigs
	groupOperations acl.Operations = 1<<acl.Read | 1<<acl.Delete | 1<<acl.Describe | 1<<acl.DescribeConfigs |
		1<<acl.AlterConfigs
	clusterOperations acl.Operations = 1<<acl.Create | 1<<acl.Alter | 1<<acl.Describe | 1<<acl.ClusterAction |
		1<<acl.DescribeConfigs | 1<<acl.AlterConfigs | 1<<acl.IdempotentWrite
)

// operationsIf fills a reply's field of authorized operations, with the protocol's "not asked for" unless they were.
func (s *Server) operationsIf(asked bool, c *caller, r acl.Resource, among acl.Operations) int32 {
	if !asked {
		return math.MinInt32
	}
	if allowed := s.allowed(c, r); allowed.Has(acl.Describe) {
		return int32(allowed & among)
	}
	return 0
}

// readAuthorizer implements fetch.Authorizer.
type readAuthorizer struct {
	server *Server
	caller *caller
}

func (g readAuthorizer) ACLs() *acl.Set { return g.server.Image().ACLs() }

func (g readAuthorizer) Admit(acls *acl.Set, topic string) error {
	if g.server.Policy.Allowed(acls, g.caller.client(), acl.Topic(topic)).Has(acl.Read) {
		return nil
	}
	return g.server.deny(g.caller, acl.Read, acl.Topic(topic))
}

// topicCheck returns the refusal of a topic, or nil.
type topicCheck func(name string) error

func (s *Server) checkTopics(c *caller, op acl.Operation) topicCheck {
	return func(name string) error { return s.authorize(c, op, acl.Topic(name)) }
}

// all returns the first refusal.
func (check topicCheck) all(names []string) error {
	for _, name := range names {
		if err := check(name); err != nil {
			return err
		}
	}
	return nil
}

// hides is for leaving out of a list the topics that the caller may not describe.
func (s *Server) hides(c *caller, topic string) bool {
	return !s.may(c, acl.Describe, acl.Topic(topic))
}
