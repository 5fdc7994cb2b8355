package partita_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

// sourceFiles lists the Go files of all three modules.
func sourceFiles(t *testing.T) (files []string) {
	err := fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (base == "testdata" || strings.ContainsAny(base[:1], "._")):
			return fs.SkipDir
		case path.Ext(name) == ".go":
			files = append(files, name)
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files: %v", len(files), err)
	}
	return files
}

// The header of an if or a switch may declare what it tests. A change to anything that exists belongs on a line of its
// own, where a reader looks for it. None of golangci-lint's linters has this rule.
func TestConditionsAssignNothing(t *testing.T) {
	positions := token.NewFileSet()
	for _, file := range sourceFiles(t) {
		parsed, err := parser.ParseFile(positions, file, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(parsed) {
			header := headerOf(node)
			assignment, assigns := header.(*ast.AssignStmt)
			declares := assigns && assignment.Tok == token.DEFINE
			if header != nil && !declares {
				t.Errorf("%s: move this statement out of the condition", positions.Position(header.Pos()))
			}
		}
	}
}

// headerOf returns the statement that precedes a condition, or nil.
func headerOf(node ast.Node) ast.Stmt {
	switch statement := node.(type) {
	case *ast.IfStmt:
		return statement.Init
	case *ast.SwitchStmt:
		return statement.Init
	case *ast.TypeSwitchStmt:
		return statement.Init
	default:
		return nil
	}
}
