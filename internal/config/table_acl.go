package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	aclEnableName  = "acl.enable"
	authorizerName = "authorizer.class.name"
)

// ACL is the broker settings about what clients may do.
type ACL struct {
	enabled, named bool
	chosen         bool     // acl.enable was set, to either value
	SuperUsers     []string // super.users
	AllowUncovered bool     // allow.everyone.if.no.acl.found
}

// Enforced reports whether either of the two settings switches ACLs on.
func (a ACL) Enforced() bool { return a.enabled || a.named }

// OffByDefault reports whether ACLs are off only because no setting speaks of them.
func (a ACL) OffByDefault() bool { return !a.Enforced() && !a.chosen }

// kafkaAuthorizers are the classes that Kafka has shipped, newest first. All have the same rules.
var kafkaAuthorizers = []string{
	"org.apache.kafka.metadata.authorizer.StandardAuthorizer",
	"kafka.security.authorizer.AclAuthorizer",
	"kafka.security.auth.SimpleAclAuthorizer",
}

// runOn finds a second principal after a comma or a space, which would otherwise pass for a part of
// the first one's name.
var runOn = regexp.MustCompile(`(?i)[,\s]user:`)

func principals(list string) (found []string) {
	for item := range strings.SplitSeq(list, ";") {
		item = strings.TrimSpace(item)
		if item != "" {
			found = append(found, item)
		}
	}
	return found
}

func aclRows() []*setting {
	return []*setting{
		{
			name: aclEnableName, kind: boolean, def: new("false"),
			doc: "Whether a client may do only what ACLs allow it. In a cluster that has ACLs, " +
				"a node starts without them only if this is set to false.",
			setBroker: func(b *Broker, v value) {
				b.Security.ACL.enabled = v.bool()
				b.Security.ACL.chosen = v.source != kmsg.ConfigSourceDefaultConfig
			},
		},
		{
			name: authorizerName, kind: text, def: new(""),
			rule: rule{
				"one of Kafka's own, such as " + kafkaAuthorizers[0] + ", as Partita runs no plug-ins",
				func(v string) bool {
					return v == "" || slices.Contains(kafkaAuthorizers, v)
				},
			},
			doc:       "Kafka's way to say " + aclEnableName + "=true.",
			setBroker: func(b *Broker, v value) { b.Security.ACL.named = v.text != "" },
		},
		{
			name: "super.users", kind: text,
			rule: rule{"principals with semicolons between them, such as User:admin;User:ops", func(v string) bool {
				return !slices.ContainsFunc(principals(v), func(p string) bool {
					name, ok := strings.CutPrefix(p, "User:")
					return !ok || name == "" || name[0] == ' ' || runOn.MatchString(name)
				})
			}},
			doc: "Who may do everything, whatever the ACLs say. The user that " + bootstrapUserName +
				" names may too.",
			setBroker: func(b *Broker, v value) { b.Security.ACL.SuperUsers = principals(v.text) },
		},
		{
			name: "allow.everyone.if.no.acl.found", kind: boolean, def: new("false"),
			doc:       "Whether a resource is open to everyone as long as no ACL covers it.",
			setBroker: func(b *Broker, v value) { b.Security.ACL.AllowUncovered = v.text == "true" },
		},
	}
}

// checkACLSwitches refuses to guess whether ACLs are wanted.
func checkACLSwitches(set assigned) error {
	if off := set[aclEnableName]; off.Value == "false" && set[authorizerName].Value != "" {
		return off.errorf("%s is false, but %s switches ACLs on; remove one of them", aclEnableName, authorizerName)
	}
	return nil
}
