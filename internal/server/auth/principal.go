// Package auth says who a client is. Its subpackages find that out, from
// certificates and from SASL logins.
package auth

import "strings"

// Principal is who a client has proved to be, as Kafka spells it: User:alice.
type Principal string

const userPrefix = "User:"

// Anonymous is the principal of a client that has not been asked who it is.
const Anonymous Principal = userPrefix + "ANONYMOUS"

// User returns the principal of a login name or of a certificate's mapped subject.
func User(name string) Principal { return Principal(userPrefix + name) }

// Name returns the principal without its type.
func (p Principal) Name() string {
	_, name, _ := strings.Cut(string(p), ":")
	return name
}
