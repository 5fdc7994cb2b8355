package pages_test

import (
	"context"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/node/metrics"
)

// site is a cluster whose advertised addresses lead nowhere, as they may from inside a container.
type site struct {
	*testing.T
	nodes       []*node.Node
	client      *kgo.Client
	admin       *kadm.Client
	clusterAddr string // of the latest node
	// from, unless nil, is where visitors of the HTTP port seem to come from. They still use loopback.
	from atomic.Pointer[net.TCPAddr]
	// deaf has every node leave new connections to its cluster port unanswered. Those that it has go on.
	deaf atomic.Bool
}

const adminPassword = "admin-secret"

var withLogins = []string{
	"listeners=SASL_PLAINTEXT://127.0.0.1:0", "acl.enable=true", "sasl.bootstrap.user=admin",
	"sasl.bootstrap.password=" + adminPassword,
}

// fastCharts is no setting of a node, but may stand among them.
const fastCharts = "fast charts"

func start(t *testing.T, nodes int, settings ...string) *site {
	t.Parallel()
	s := &site{T: t}
	for id := 1; id <= nodes; id++ {
		own := []string{
			fmt.Sprint("node.id=", id), "log.dirs=" + t.TempDir(), "listeners=PLAINTEXT://127.0.0.1:0",
			"http.listener=localhost:0",
			"log.sync=false", "log.journal.bytes=1048576", "log.reserve.bytes=0", "log.max.open.files=32",
			"broker.session.timeout.ms=60000", "controlled.shutdown.enable=false",
			"offsets.topic.num.partitions=2", "transaction.state.log.num.partitions=1", "default.replication.factor=1",
			"connection.failed.authentication.delay.ms=0",
		}
		if id > 1 {
			own = append(own, "cluster.listener=127.0.0.1:0", "cluster.join="+s.clusterAddr)
		} else if nodes > 1 { // a cluster begins as a single node
			testutil.Get(0, s.startNode(id, slices.Concat(own, settings)).Stop())
			own = append(own, "cluster.listener=127.0.0.1:0")
		}
		n := s.startNode(id, slices.Concat(own, settings))
		t.Cleanup(func() { _ = n.Kill() })
		s.nodes = append(s.nodes, n)
	}
	var options []kgo.Opt
	if slices.Contains(settings, withLogins[0]) {
		options = append(options, kgo.SASL(plain.Auth{User: "admin", Pass: adminPassword}.AsMechanism()))
	}
	s.client = s.connect(options...)
	s.admin = kadm.NewClient(s.client)
	return s
}

func (s *site) startNode(id int, settings []string) *node.Node {
	return testutil.Get(node.Start(s.Context(), s.options(id, settings)))
}

func (s *site) options(id int, settings []string) node.Options {
	options := node.Options{
		Logger: slog.New(slog.DiscardHandler), Machine: node.Machine{Listen: s.listen},
		Instruments: node.Instruments{Metrics: metrics.Handler},
	}
	assignments := []config.Assignment{
		config.ListenerShorthand("advertised.listeners", fmt.Sprintf("node.invalid:%d", id), ""),
	}
	for _, setting := range settings {
		if setting == fastCharts {
			options.ChartStep = 200 * time.Millisecond
			continue
		}
		name, value, _ := strings.Cut(setting, "=")
		assignments = append(assignments, config.Assignment{Name: name, Value: value})
	}
	options.Settings = testutil.Get(config.Load(config.Sources{Flags: assignments}))
	return options
}

func (s *site) connect(options ...kgo.Opt) *kgo.Client {
	client := testutil.Get(kgo.NewClient(append(options, kgo.SeedBrokers("node.invalid:1"),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, s.nodes[address[len(address)-1]-'1'].Addr())
		}))...))
	s.Cleanup(client.Close)
	return client
}

type disguise struct {
	net.Listener
	site *site
}

type disguised struct {
	net.Conn
	from net.Addr
}

func (c disguised) RemoteAddr() net.Addr { return c.from }

func (l disguise) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if from := l.site.from.Load(); err == nil && from != nil {
		conn = disguised{conn, from}
	}
	return conn, err
}

func (s *site) listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(address, "localhost") { // the HTTP port
		return disguise{listener, s}, nil
	}
	s.clusterAddr = listener.Addr().String() // a node opens that port after its clients'
	return deafened{listener, s}, nil
}

type deafened struct {
	net.Listener
	site *site
}

func (l deafened) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || !l.site.deaf.Load() {
			return conn, err
		}
		context.AfterFunc(l.site.Context(), func() { _ = conn.Close() })
	}
}

func (s *site) create(topic string, partitions int32) {
	testutil.Get(s.admin.CreateTopic(s.Context(), partitions, -1, nil, topic))
}

func (s *site) produce(records ...*kgo.Record) {
	testutil.Get(s.client.ProduceSync(s.Context(), records...).First())
}

func (s *site) commit(group, topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	testutil.Get(0, s.admin.CommitAllOffsets(s.Context(), group, offsets))
}

// browser keeps cookies, and visits node 1.
type browser struct {
	*site
	http *http.Client
}

func (s *site) browser() browser {
	return browser{s, &http.Client{Jar: testutil.Get(cookiejar.New(nil))}}
}

type reply struct {
	*testing.T
	status int
	url    *url.URL
	header http.Header
	raw    string
}

func (b browser) request(method, path string, form url.Values) *http.Request {
	request := testutil.Get(http.NewRequestWithContext(b.Context(), method, "http://"+b.nodes[0].HTTPAddr()+path,
		strings.NewReader(form.Encode())))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return request
}

func (b browser) do(request *http.Request) reply {
	response, err := b.http.Do(request)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	return reply{
		b.T, response.StatusCode, response.Request.URL, response.Header,
		string(testutil.Get(io.ReadAll(response.Body))),
	}
}

func (b browser) get(path string) reply { return b.do(b.request(http.MethodGet, path, nil)) }

func (b browser) logIn(user, password, next string) reply {
	return b.do(b.request(http.MethodPost, "/login", url.Values{
		"user": {user}, "password": {password}, "next": {next},
	}))
}

// await is for what another node hears of a moment later.
func (b browser) await(path string, done func(reply) bool) reply {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if r := b.get(path); done(r) {
			return r
		} else if time.Now().After(deadline) {
			b.Fatalf("%s stays:\n%s", path, r.words())
		}
	}
}

var tags = regexp.MustCompile(`(\s|<[^>]*>)+`)

func (r reply) words() string { return tags.ReplaceAllString(r.raw, " ") }

func (r reply) has(text string) bool { return strings.Contains(html.UnescapeString(r.raw), text) }

// wantOrder checks that the page has some texts in this order.
func (r reply) wantOrder(texts ...string) reply {
	r.Helper()
	rest := r.words()
	for _, text := range texts {
		var found bool
		_, rest, found = strings.Cut(rest, text)
		if !found {
			r.Fatalf("%s lacks %q, or has it before its place in %q:\n%s", r.url, text, texts, r.words())
		}
	}
	return r
}

// want checks the status, and that the page has each text, or lacks it if it starts with "!".
func (r reply) want(status int, texts ...string) reply {
	r.Helper()
	if r.status != status {
		r.Fatalf("%s: status %d, want %d:\n%s", r.url, r.status, status, r.words())
	}
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); r.has(text) == absent {
			r.Fatalf("%s: has %q is %v:\n%s", r.url, text, absent, r.words())
		}
	}
	return r
}
