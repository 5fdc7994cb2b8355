package partita_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	link         = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`) // a colon would make it a URL
	heading      = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
	pathInProse  = regexp.MustCompile("`((?:internal|test|bench|deploy|cmd)/[\\w./-]+)`")
	diagramCell  = regexp.MustCompile(`(?m)^│[^│]*│([^│]*)│`)
	pageInSource = regexp.MustCompile(`\b(?:docs|doc/partita)/([\w/-]+\.md)`)
)

func read(name string) string { return string(testutil.Get(os.ReadFile(name))) }

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// prose returns a page without its code blocks, in which a comment looks like a heading.
func prose(page string) string { return codeBlock.ReplaceAllString(read(page), "") }

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	for _, found := range heading.FindAllStringSubmatch(prose(page), -1) {
		plain := notInAnchor.ReplaceAllString(strings.ToLower(found[1]), "")
		names = append(names, strings.ReplaceAll(plain, " ", "-"))
	}
	return names
}

func glob(t *testing.T, patterns ...string) (files []string) {
	for _, pattern := range patterns {
		found := testutil.Get(fs.Glob(os.DirFS("."), pattern))
		if len(found) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		files = append(files, found...)
	}
	return files
}

func TestLinksResolve(t *testing.T) {
	for _, page := range glob(t, "*.md", "docs/*/*.md") {
		text := prose(page)
		for _, found := range link.FindAllStringSubmatch(text, -1) {
			target, anchor := page, found[2]
			if found[1] != "" {
				target = path.Join(path.Dir(page), found[1])
			}
			if !exists(target) || anchor != "" && !slices.Contains(anchors(target), anchor) {
				t.Errorf("%s: the link %s leads nowhere", page, found[0][1:])
			}
		}
		for _, found := range pathInProse.FindAllStringSubmatch(text, -1) {
			if !exists(found[1]) {
				t.Errorf("%s names %s, which does not exist", page, found[1])
			}
		}
	}
}

// Error messages, comments and the files of a deployment send their readers to the manual.
func TestPagesNamedInTheSourceExist(t *testing.T) {
	for _, file := range append(sourceFiles(t), glob(t, "README.md", "Dockerfile", "deploy/*", "deploy/*/*")...) {
		if testutil.Get(os.Stat(file)).IsDir() {
			continue
		}
		for _, found := range pageInSource.FindAllStringSubmatch(read(file), -1) {
			if !exists(path.Join("docs", found[1])) {
				t.Errorf("%s names %s, which does not exist", file, found[0])
			}
		}
	}
}

// TestImportsPointDown puts every package of the tree in a layer, so this holds the diagram to the tree as well.
func TestDiagramShowsTheLayers(t *testing.T) {
	page := read("docs/internals/architecture.md")
	diagram := codeBlock.FindString(page)
	if !strings.HasPrefix(page, "# Architecture\n\n"+diagram) {
		t.Error("the page does not open with its diagram")
	}
	var drawn, want []string
	for _, found := range diagramCell.FindAllStringSubmatch(diagram, -1) {
		drawn = append(drawn, strings.Fields(found[1])...)
	}
	for _, entry := range slices.Concat(layers...) {
		if !exists(strings.TrimSuffix(entry, "/...")) {
			t.Errorf("the layers have %s, and the tree does not", entry)
		}
		if name, internal := strings.CutPrefix(entry, "internal/"); internal {
			want = append(want, name)
		}
	}
	if !slices.Equal(drawn, want) {
		t.Errorf("the diagram has:\n%v\nlayers_test.go has:\n%v", drawn, want)
	}
}
