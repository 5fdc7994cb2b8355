package driver

import (
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

// WriteWithSchemas has Confluent's Python serializers register schemas, and write one record to each of the
// topics that python/serializers.py names.
func WriteWithSchemas(t testing.TB, addr, registry string) {
	t.Helper()
	env := pipInstall(t, "serializers", source("python/serializers.txt"))
	args := slices.Concat(env, []string{"python3", source("python/serializers.py"), addr, registry, t.TempDir()})
	testutil.Must(t, run(t, "env", args...))
}
