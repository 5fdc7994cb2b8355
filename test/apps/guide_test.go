package apps

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```\\w+\n(.*?)^ *```$")
	address   = regexp.MustCompile(`[\w.]+:\d+`)
)

// guide is the code blocks of docs/guide/migrating.md, in the page's order.
type guide struct {
	worker, function, mirror, progress, stop string
}

// readGuide puts the test's own addresses in place of the page's.
func readGuide(t *testing.T, addresses map[string]string) guide {
	page, err := os.ReadFile(filepath.Join(broker.Repository(), "docs/guide/migrating.md"))
	testutil.Must(t, err)
	var blocks []string
	for _, block := range codeBlock.FindAllStringSubmatch(string(page), -1) {
		blocks = append(blocks, address.ReplaceAllStringFunc(block[1], func(from string) string {
			if addresses[from] == "" {
				t.Fatalf("the page names %s, for which this test has no server", from)
			}
			return addresses[from]
		}))
	}
	if len(blocks) != 5 {
		t.Fatalf("the page has %d code blocks, and this test runs 5", len(blocks))
	}
	return guide{blocks[0], blocks[1], blocks[2], blocks[3], blocks[4]}
}

// run returns the output of a script that may call the page's function.
func (g guide) run(t *testing.T, script string) []byte {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testutil.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "bash", "-euc", g.function+script)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // and so no proxy
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	if err := broker.Run(cmd); err != nil {
		t.Fatalf("%s\n%v\n%s%s", script, err, &stdout, &stderr)
	}
	return stdout.Bytes()
}
