// Package crash kills Partita under load and checks that it kept its promises.
package crash
