package pages

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/console/source"
)

//go:embed assets templates
var files embed.FS

// templates has each page by name, with the layout and the parts that pages share.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(functions()).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is valid
	pages := map[string]*template.Template{}
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files,
			name))
	}
	return pages
})

// assetFolder is named after its content, so that a browser may keep what is in it for ever.
var assetFolder = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(files, "assets/*") // the pattern is valid
	for _, name := range names {
		content, _ := files.ReadFile(name) // it has just been listed
		sum.Write(content)
	}
	return fmt.Sprintf("/assets/%.6x/", sum.Sum(nil))
})

func serveAsset(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, assetFolder()) { // or else the page came from a node of another release
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "assets/"+path.Base(r.PathValue("file")))
}

// frame is what the layout shows around a view.
type frame struct {
	Page, Section, Title string
	Assets, Version      string
	Node                 kafka.NodeID
	User                 string
	Live                 bool
	AtMillis             int64
	Absent               string // the nodes that are down or silent
	Notices, Limits      []string
	View                 any // what the page's own template takes
}

func absent(roll source.Roll) string {
	return ranges(slices.Sorted(slices.Values(slices.Concat(roll.Down, roll.Silent))))
}

// render sends nothing if it fails.
func (c *console) render(v *visit, status int, view any) error {
	var html bytes.Buffer
	err := templates()[v.name].Execute(&html, frame{
		Page: v.name, Section: v.section, Title: v.title, Assets: assetFolder(), Version: config.Version,
		Node: c.node, Absent: absent(v.roll), Limits: v.limits,
		User: v.visitor.User, Live: v.live, AtMillis: time.Now().UnixMilli(), Notices: v.notices, View: view,
	})
	if err != nil {
		return &problem{
			http.StatusInternalServerError, "The page could not be made",
			fmt.Sprintf("This is a fault in Partita. Please report it: %v", err),
		}
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // a browser that has left needs no page
	return nil
}
