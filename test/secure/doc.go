// Package secure tests TLS and SASL from the outside: with every stock client,
// with Partita's own commands, and by following docs/security.md.
package secure
