// Package franzgo runs franz-go's own integration tests against Partita.
package franzgo
