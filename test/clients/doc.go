// Package clients tests Partita with unmodified client libraries, run through package driver.
package clients
