package cli_test

import (
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

// port VARIABLE... gives each variable an address that only a node of this script will listen on.
func portCommand(ts *testscript.TestScript, _ bool, args []string) {
	for _, variable := range args {
		ts.Setenv(variable, holdPort(ts.Value(nodesKey{}).(*nodes).t, 1))
	}
}

// fill TEMPLATE FILE copies a file, with the script's variables in place of their names.
func fillCommand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}
