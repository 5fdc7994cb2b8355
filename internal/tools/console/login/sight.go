package login

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/tools/console/relay"
)

// Sight is how much of the cluster a visitor may describe. Kafka's replies leave the rest out without a word.
// It goes by the ACLs alone, so it does not tell whether anything hidden exists.
type Sight struct {
	AllTopics, AllGroups bool
	Describes            func(acl.Resource) bool
}

// Sight is for a visitor who has logged in, or need not.
func (g *Gate) Sight(v relay.Visitor) Sight {
	if g.Policy == nil {
		return Sight{true, true, func(acl.Resource) bool { return true }}
	}
	acls, client := g.Relay.Image().ACLs(), acl.Client{Principal: auth.Anonymous, Addr: v.Addr.Addr()}
	if v.User != "" {
		client.Principal = auth.User(v.User)
	}
	return Sight{
		AllTopics: g.Policy.AllowsAll(acls, client, acl.Describe, kmsg.ACLResourceTypeTopic),
		AllGroups: g.Policy.AllowsAll(acls, client, acl.Describe, kmsg.ACLResourceTypeGroup),
		Describes: func(r acl.Resource) bool { return g.Policy.Allowed(acls, client, r).Has(acl.Describe) },
	}
}
