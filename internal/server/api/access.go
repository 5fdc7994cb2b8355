package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/server/auth/acl"
)

// Need is an ACL that an API asks for. No route can be made without naming its needs.
//
// The handler does the asking, with authorize, because each API has its own place for a refusal
// and its own order of checks. TestEveryRouteEnforcesItsNeeds holds it to what the table says.
type Need struct {
	On        kmsg.ACLResourceType
	Operation acl.Operation
}

// Needs returns those of every API that is served.
func Needs() map[kmsg.Key][]Need {
	needs := map[kmsg.Key][]Need{}
	for _, r := range routingTable() {
		needs[r.key] = slices.DeleteFunc(r.needs, func(n Need) bool { return n == noACL })
	}
	return needs
}

func onTopic(op acl.Operation) Need       { return Need{kmsg.ACLResourceTypeTopic, op} }
func onGroup(op acl.Operation) Need       { return Need{kmsg.ACLResourceTypeGroup, op} }
func onCluster(op acl.Operation) Need     { return Need{kmsg.ACLResourceTypeCluster, op} }
func onTransaction(op acl.Operation) Need { return Need{kmsg.ACLResourceTypeTransactionalId, op} }

// noACL is the need of an API that neither shows nor changes anything that ACLs protect.
var noACL = Need{kmsg.ACLResourceTypeAny, kmsg.ACLOperationAny}

// and adds to a route's needs.
func (r route) and(more ...Need) route {
	r.needs = append(r.needs, more...)
	return r
}
