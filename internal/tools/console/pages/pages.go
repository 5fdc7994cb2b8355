// Package pages is the web console. A page is a function from a visit to a view, which the
// template of the same name renders. The browser keeps a page live by asking for it again.
package pages

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/console/access"
	"github.com/partita-log/partita/internal/tools/console/history"
	"github.com/partita-log/partita/internal/tools/console/login"
	"github.com/partita-log/partita/internal/tools/console/relay"
	"github.com/partita-log/partita/internal/tools/console/source"
	"github.com/partita-log/partita/internal/tools/schema"
)

const (
	// maxRequests is well below the port's own limit, which scrapes need too.
	// Of those, maxWorking read the cluster at once.
	maxRequests, maxWorking = 12, 3

	pageTimeout  = 15 * time.Second
	auditTimeout = time.Minute + maxWatch
	sendTimeout  = 10 * time.Second

	assetRoute = "GET /assets/{version}/{file}"

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Options are what the console needs of its node.
type Options struct {
	*login.Gate
	ClusterID kafka.UUID
	Hosts     []string
	Logger    *slog.Logger
	Registry  *schema.Registry // nil without one
	History   *history.Recorder
}

type console struct {
	Options
	node                        kafka.NodeID
	sessions                    access.Sessions
	requests, working, auditing chan struct{} // each holds a token for one under way
}

// New returns the console. It owns no goroutine or connection between requests, and prepares nothing before the first.
func New(options Options) http.Handler {
	c := &console{
		Options: options, requests: make(chan struct{}, maxRequests), working: make(chan struct{}, maxWorking),
		auditing: make(chan struct{}, 1), node: options.Relay.Node,
	}
	return guard(c.Hosts, c.routes)
}

// guard checks a request's host, and gives its answer the headers that every one has.
func guard(hosts []string, build func() http.Handler) http.Handler {
	routes := sync.OnceValue(build)
	return access.CheckHost(hosts, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Connection", "close") // a browser would keep several of the port's few connections
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		routes().ServeHTTP(w, r)
	}))
}

func (c *console) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, p := range map[string]page{
		"/{$}":                   {name: "cluster", section: "Cluster", live: true, load: clusterPage},
		"/topics":                {name: "topics", section: "Topics", live: true, load: topicsPage},
		"/topics/{topic}":        {name: "topic", section: "Topics", live: true, load: topicPage},
		"/topics/{topic}/growth": {name: "growth", section: "Topics", live: true, load: growthPage},
		"/groups":                {name: "groups", section: "Groups", live: true, load: groupsPage},
		// A group's id may be any text, such as "..".
		"/group":  {name: "group", section: "Groups", live: true, load: groupPage},
		"/plan":   {name: "plan", section: "Plan", light: true, load: planPage},
		"/doctor": {name: "doctor", section: "Doctor", audits: true, load: doctorPage},
		// A page that is slow to make asks for this between its refreshes, to learn whether a node has gone.
		"/roll": {name: "roll", light: true, load: rollPage},
		"/":     {light: true, load: func(*visit) (any, error) { return nil, errNoPage }},
	} {
		mux.Handle("GET "+pattern, c.admit(p, c.show))
	}
	c.routeRecords(mux)
	mux.Handle("GET /login", c.admit(page{}, c.offerLogin))
	mux.Handle("GET /logout", c.admit(page{}, c.offerLogin))
	mux.Handle("POST /login", c.admit(page{}, c.logIn))
	mux.Handle("POST /logout", c.admit(page{}, c.logOut))
	mux.HandleFunc(assetRoute, serveAsset)
	return http.NewCrossOriginProtection().Handler(mux)
}

type page struct {
	name    string // of its template
	section string // of the navigation
	live    bool
	audits  bool // it reads the whole cluster, so only one runs at a time
	light   bool // it reads nothing of the cluster, so it waits for no turn and no roll call
	load    func(*visit) (view any, err error)
}

// visit is one request for a page.
type visit struct {
	*http.Request
	page
	w        http.ResponseWriter
	listener access.Listener
	visitor  relay.Visitor
	sight    login.Sight
	source   *source.Source
	roll     source.Roll
	history  *history.Recorder

	title   string
	notices []string // what the page lacks
	limits  []string // what ACLs may keep from it
}

// admit bounds a request's time and the number under way, and finds the visitor's listener.
func (c *console) admit(p page, serve func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		timeout := pageTimeout
		if p.audits {
			timeout = auditTimeout
		}
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		// The port's own deadlines are shorter, and that for reading would end the request too.
		// A writer without any needs no change.
		deadlines, until := http.NewResponseController(w), time.Now().Add(timeout+sendTimeout)
		_, _ = deadlines.SetReadDeadline(until), deadlines.SetWriteDeadline(until)

		v := &visit{Request: r.WithContext(ctx), page: p, w: w, title: p.section}
		var err error = errBusy
		select {
		case c.requests <- struct{}{}:
			defer func() { <-c.requests }()
			v.visitor, v.listener, err = c.Greet(r)
			if err == nil {
				err = serve(v)
			}
		default:
		}
		if err != nil {
			c.fail(v, err)
		}
	}
}

// letIn asks a visitor who is not known for a login.
func (c *console) letIn(v *visit) (known bool, err error) {
	known, err = c.identify(v)
	if known || err != nil {
		return err == nil, err
	}
	return false, c.askForLogin(v, http.StatusUnauthorized, loginView{Next: v.URL.RequestURI()})
}

func (c *console) show(v *visit) error {
	if known, err := c.letIn(v); !known {
		return err
	}
	view, err := c.load(v)
	if err != nil {
		return err
	}
	return c.render(v, http.StatusOK, view)
}

func (c *console) load(v *visit) (view any, err error) {
	v.source, err = source.Open(c.Relay, v.visitor)
	if err != nil {
		return nil, err
	}
	defer v.source.Close()
	if v.light {
		return v.load(v)
	}
	turns := c.working
	if v.audits {
		turns = c.auditing
	}
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-v.Context().Done():
		return nil, errBusy
	case <-time.After(pageTimeout): // an audit has longer, but not for waiting
		return nil, errBusy
	}
	v.sight, v.history = c.Sight(v.visitor), c.History
	v.callRoll()
	return v.load(v)
}

func rollPage(v *visit) (any, error) {
	v.callRoll()
	return v.roll, nil
}
