// Package limits checks that Partita holds clients to their quotas, and that abusive ones can neither
// exhaust it nor keep others out.
package limits
