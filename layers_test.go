package partita_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/partita-log/partita"

// layers lists the packages from the top down. Each may import those of later
// lines only. A package inside one of them counts as that one.
var layers = [][]string{
	{"cmd/partita"},
	{"internal/cli"},
	{"partitatest"},
	{"."},
	{"internal/simulation", "internal/fixture"},
	{"internal/node"},
	{"internal/console"},
	{"internal/api", "internal/vitals"},
	{"internal/group", "internal/txn"},
	{"internal/shard"},
	{"internal/fetch", "internal/fence"},
	{"internal/replica"},
	{"internal/controller"},
	{"internal/growth"},
	{"internal/quorum", "internal/datadir"},
	{"internal/peer"},
	{"internal/store"},
	{"internal/log"},
	{"internal/metadata"},
	{"internal/wire", "internal/auth", "internal/quota"},
	{"internal/doctor"}, // this and the next are below the broker's parts, so that they serve any Kafka cluster
	{"internal/plan", "internal/balance"},
	{"internal/batch", "internal/keyhash", "internal/config", "internal/disk", "internal/ownapi"},
	{"internal/kafka", "internal/clock", "internal/envelope", "internal/memory", "internal/meter", "internal/words"},
}

// place returns the entry of layers that a folder counts as, and its line, which is -1 if there is none.
func place(dir string) (entry string, line int) {
	for line, entries := range layers {
		if i := slices.IndexFunc(entries, func(e string) bool { return dir == e || strings.HasPrefix(dir, e+"/") }); i >= 0 {
			return entries[i], line
		}
	}
	return "", -1
}

func TestImportsPointDown(t *testing.T) {
	root, files := os.DirFS("."), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && isOutsideModule(root, name):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			files++
			checkImports(t, name)
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("checked %d files: %v", files, err)
	}
}

func isOutsideModule(root fs.FS, dir string) bool {
	_, err := fs.Stat(root, dir+"/go.mod")
	return err == nil || path.Base(dir) == "testdata" || strings.ContainsAny(path.Base(dir)[:1], "._")
}

func checkImports(t *testing.T, file string) {
	from, fromLine := place(path.Dir(file))
	if fromLine < 0 {
		t.Errorf("%s is in no layer; add its package to the list in layers_test.go", file)
		return
	}
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range parsed.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
		if dir, ours := strings.CutPrefix(imported+"/", module+"/"); ours {
			if to, toLine := place(path.Clean(dir)); to != from && toLine <= fromLine {
				t.Errorf("%s imports %s, which is not below it; declare an interface in the lower package and wire it in node", file, imported)
			}
		}
	}
}
