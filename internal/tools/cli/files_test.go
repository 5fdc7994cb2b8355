package cli_test

import (
	"bytes"
	"os"
	"path/filepath"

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

// spoil DIRECTORY OLD NEW changes some bytes in a node's data files.
func spoilCommand(ts *testscript.TestScript, _ bool, args []string) {
	files, err := filepath.Glob(ts.MkAbs(filepath.Join(args[0], "data", "*")))
	ts.Check(err)
	for _, file := range files {
		content := bytes.ReplaceAll([]byte(ts.ReadFile(file)), []byte(args[1]), []byte(args[2]))
		ts.Check(os.WriteFile(file, content, 0o600))
	}
}
