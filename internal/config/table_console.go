package config

import (
	"slices"

	"github.com/partita-log/partita/internal/base/lazy"
)

// Console is the broker settings about the web console.
type Console struct {
	Enabled          bool     // console.enable
	AllowUnencrypted bool     // console.allow.unencrypted
	Hosts            []string // http.allowed.hosts
	Registry         SchemaRegistry
}

var hostName = lazy.Regexp(`^[\w.-]{1,253}$`)

func consoleRows() []*setting {
	return []*setting{
		{
			name: "console.enable", kind: boolean, def: new("true"),
			doc:       "Whether the HTTP port serves the web console.",
			setBroker: func(b *Broker, v value) { b.Console.Enabled = v.bool() },
		},
		{
			name: "console.allow.unencrypted", kind: boolean, def: new("false"),
			doc: "Whether the console of a node with TLS or logins serves other machines, and whether their " +
				"scrapes of /metrics may log in. Passwords and records then travel in the clear " +
				"unless a proxy encrypts them.",
			setBroker: func(b *Broker, v value) { b.Console.AllowUnencrypted = v.bool() },
		},
		{
			name: "http.allowed.hosts", kind: list, def: new(""),
			rule: rule{
				"host names without a scheme, port or wildcard, such as console.example.com", func(v string) bool {
					return !slices.ContainsFunc(filledItems(v), func(name string) bool {
						return !hostName().MatchString(name)
					})
				},
			},
			doc: "Names by which a browser may reach the HTTP port, besides IP addresses, localhost, " +
				"the machine's name and the node's advertised hosts.",
			setBroker: func(b *Broker, v value) { b.Console.Hosts = filledItems(v.text) },
		},
	}
}
