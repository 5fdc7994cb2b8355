package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/auth/acl"
)

// need is an ACL that an API asks for. No route can be made without naming its needs.
//
// The handler does the asking, with authorize, because each API has its own place for a refusal
// and its own order of checks. TestEveryRouteEnforcesItsNeeds holds it to what the table says.
type need struct {
	on        kmsg.ACLResourceType
	operation acl.Operation
}

func onTopic(op acl.Operation) need       { return need{kmsg.ACLResourceTypeTopic, op} }
func onGroup(op acl.Operation) need       { return need{kmsg.ACLResourceTypeGroup, op} }
func onCluster(op acl.Operation) need     { return need{kmsg.ACLResourceTypeCluster, op} }
func onTransaction(op acl.Operation) need { return need{kmsg.ACLResourceTypeTransactionalId, op} }

// noACL is the need of an API that neither shows nor changes anything that ACLs protect.
var noACL = need{kmsg.ACLResourceTypeAny, kmsg.ACLOperationAny}

// and adds to a route's needs.
func (r route) and(more ...need) route {
	r.needs = append(r.needs, more...)
	return r
}
