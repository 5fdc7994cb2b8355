package cli_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/partita-log/partita/internal/config"
)

// A broker refuses variables that it does not know, and may share its environment with the client commands.
func TestBrokerStartsBesideTheCommandsVariables(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	var environ []string
	for _, variable := range regexp.MustCompile(`PARTITA_[A-Z_]+`).FindAllString(string(manual), -1) {
		environ = append(environ, variable+"=1")
	}
	if _, err := config.Load(config.Sources{Environ: environ}); err != nil || len(environ) < 10 {
		t.Errorf("with %v: %v", environ, err)
	}
}
