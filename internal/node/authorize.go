package node

import (
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// owner is the principal of Options.OwnListener. No login or certificate gives one of its type.
const owner auth.Principal = "Process:owner"

// policy returns nil if ACLs are off. It warns where that, or the opposite, is unlikely to be what was meant.
func (n *Node) policy() *acl.Policy {
	policy, acls := policyOf(n.settings.Load().Security), n.quorum.Image().ACLs()
	switch {
	case policy == nil && acls.Len() > 0:
		n.logger.Warn(
			"the cluster has ACLs, but this node lets every client do everything, because acl.enable is false",
			"acls", acls.Len())
	case policy != nil && !policy.HasAdministrator(acls):
		n.logger.Warn("nobody may change ACLs; name an administrator in super.users, such as User:admin, and restart")
	}
	if policy != nil {
		policy.SuperUsers[owner] = true
	}
	return policy
}

func policyOf(settings config.Security) *acl.Policy {
	if !settings.ACL.Enforced() {
		return nil
	}
	policy := &acl.Policy{SuperUsers: map[auth.Principal]bool{}, AllowUncovered: settings.ACL.AllowUncovered}
	for _, principal := range settings.ACL.SuperUsers {
		policy.SuperUsers[auth.Principal(principal)] = true
	}
	if settings.BootstrapUser != "" { // or the first user could not grant the first ACL
		policy.SuperUsers[auth.User(settings.BootstrapUser)] = true
	}
	return policy
}
