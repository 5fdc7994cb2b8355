// Package secure tests TLS and SASL from the outside: with every stock client,
// with Partita's own commands, and by following docs/guide/security.md.
package secure
