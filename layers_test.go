package partita_test

import (
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/partita-log/partita"

// layers lists the packages from the top down. Each may import those of later lines only.
// An entry that ends in "/..." stands for a package and all inside it, which may import each other.
var layers = [][]string{
	{"cmd/partita"},
	{"internal/tools/cli/..."},
	{"partitatest"},
	{"."},
	{"internal/node/simulation", "internal/node/fixture/..."},
	{"internal/node"},
	{"internal/node/metrics", "internal/node/restore"},
	{"internal/tools/console/..."},
	{"internal/node/health", "internal/server/api/...", "internal/server/httpport"},
	{"internal/resize/auto"},
	{"internal/resize/verdict"},
	{"internal/resize/driver", "internal/resize/carry"},
	{"internal/coordinator/group/...", "internal/coordinator/txn/..."},
	{"internal/coordinator", "internal/coordinator/extra"},
	{"internal/resize/fold", "internal/resize/gate", "internal/replica/share/...", "internal/replica/tier"},
	{"internal/replica/fetch", "internal/resize/keys", "internal/resize/barrier", "internal/resize/usage"},
	{"internal/replica", "internal/replica/heal"},
	{"internal/cluster/controller"},
	{"internal/resize", "internal/resize/hold", "internal/resize/amend"},
	{"internal/storage/upgrade"},
	{"internal/cluster/quorum", "internal/storage/datadir"},
	{"internal/cluster/peer/..."},
	{"internal/storage/store", "internal/storage/archive"},
	{"internal/storage/log"},
	{"internal/storage/journal"},
	{"internal/storage/datafile"},
	{"internal/storage/table"},
	{"internal/storage/object/..."},
	{"internal/cluster/metadata"},
	{"internal/server/network", "internal/server/auth/...", "internal/server/quota"},
	// These are below the broker's parts, so that they serve any Kafka cluster.
	{"internal/tools/doctor"},
	{"internal/tools/admin"},
	{"internal/tools/records"},
	{"internal/tools/narrate", "internal/tools/position", "internal/tools/keyorder"},
	{"internal/tools/plan/...", "internal/tools/balance", "internal/tools/schema"},
	{
		"internal/config/...", "internal/storage/disk/...", "internal/kafka/batch", "internal/kafka/partitioner",
		"internal/kafka/ext", "internal/kafka/sharestate",
	},
	{"internal/kafka"},
	{"internal/base/..."},
}

// place returns the entry of layers that covers a folder, and its line, which is -1 if there is none.
func place(dir string) (entry string, line int) {
	covers := func(entry string) bool {
		root, isTree := strings.CutSuffix(entry, "/...")
		return dir == root || isTree && strings.HasPrefix(dir, root+"/")
	}
	for line, entries := range layers {
		if i := slices.IndexFunc(entries, covers); i >= 0 {
			return entries[i], line
		}
	}
	return "", -1
}

func TestImportsPointDown(t *testing.T) {
	for _, file := range sourceFiles(t) {
		inOtherModule := strings.HasPrefix(file, "test/") || strings.HasPrefix(file, "bench/")
		if !inOtherModule && !strings.HasSuffix(file, "_test.go") {
			checkImports(t, file)
		}
	}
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
				t.Errorf("%s imports %s, which is not below it; declare an interface in the lower package and "+
					"wire it in node", file, imported)
			}
		}
	}
}
