package pages_test

import (
	"net/http"
	"slices"
	"testing"
)

func TestAUserOfTheJAASLineStaysLoggedIn(t *testing.T) {
	const line = "listener.name.sasl_plaintext.plain.sasl.jaas.config=" +
		`org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="ann-secret";`
	s := start(t, 1, slices.Concat(withLogins, []string{line, "super.users=User:admin;User:ann"})...)
	s.create("orders", 1)

	b := s.browser()
	b.logIn("ann", "wrong", "/topics").want(http.StatusUnauthorized, "!orders")
	b.logIn("ann", "ann-secret", "/topics").want(http.StatusOK, "orders")
}
