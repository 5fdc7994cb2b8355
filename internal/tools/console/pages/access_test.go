package pages_test

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/tools/console/access"
)

var everyPage = []string{
	"/", "/topics", "/topics/orders", "/topics/orders/records", "/topics/orders/key?key=a", "/topics/orders/growth",
	"/topics/orders/record?offset=0",
	"/groups", "/group?id=shop", "/plan", "/doctor",
}

var elsewhere = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7), Port: 50000}

func (s *site) setAlicesPassword(password string) {
	upsert := kadm.UpsertSCRAM{User: "alice", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}
	testutil.Get(0, testutil.Get(s.admin.AlterUserSCRAMs(s.Context(), nil, []kadm.UpsertSCRAM{upsert})).Error())
}

func (s *site) grant(acls *kadm.ACLBuilder) {
	for _, result := range testutil.Get(s.admin.CreateACLs(s.Context(),
		acls.ResourcePatternType(kadm.ACLPatternLiteral))) {
		testutil.Get(0, result.Err)
	}
}

func TestSwitchedOff(t *testing.T) {
	b := start(t, 1, "console.enable=false").browser()
	for _, path := range append(everyPage, "/assets/any/base.css") {
		b.get(path).want(http.StatusNotFound, "!Partita")
	}
	b.get("/healthz").want(http.StatusOK)
}

func TestHost(t *testing.T) {
	b := start(t, 1, "http.allowed.hosts=console.example.com").browser()
	get := func(host, path string) reply {
		request := b.request(http.MethodGet, path, nil)
		request.Host = host
		return b.do(request)
	}
	for _, path := range everyPage {
		get("evil.example", path).want(http.StatusForbidden, "http.allowed.hosts")
	}
	get("evil.example", "/healthz").want(http.StatusOK)
	get("console.example.com", "/").want(http.StatusOK)
	get("node.invalid:9080", "/").want(http.StatusOK) // it is advertised
}

func TestLogin(t *testing.T) {
	s := start(t, 1, withLogins...)
	b := s.browser()
	s.create("orders", 1)
	for _, path := range append(everyPage, "/nothing") {
		b.get(path).want(http.StatusUnauthorized, `action="/login"`, "!Partitions")
	}
	b.get("/healthz").want(http.StatusOK)
	b.logIn("admin", "", "/").want(http.StatusBadRequest)
	b.logIn("admin", strings.Repeat("x", 1<<15), "/").want(http.StatusBadRequest)
	b.logIn("admin", "wrong", "/").want(http.StatusUnauthorized, "is wrong")
	b.logIn("nobody\x00", "wrong", "/").want(http.StatusUnauthorized, "is wrong")

	forged := b.request(http.MethodPost, "/login", url.Values{"user": {"admin"}, "password": {adminPassword}})
	forged.Header.Set("Sec-Fetch-Site", "cross-site")
	b.do(forged).want(http.StatusForbidden)

	b.logIn("admin", adminPassword, "/topics?search=ord").want(http.StatusOK, "orders", `value="ord"`, "Log out")
	for _, next := range []string{
		"//127.0.0.1:1/x", `/\127.0.0.1:1`, "http://127.0.0.1:1/", "/\t/127.0.0.1:1", "/a/..//127.0.0.1:1",
	} {
		if r := b.logIn("admin", adminPassword, next); r.url.Host != s.nodes[0].HTTPAddr() || r.url.Path != "/" {
			t.Errorf("%q led to %s", next, r.url)
		}
	}

	for _, path := range []string{"/login", "/logout"} {
		fresh := s.browser()
		fresh.get(path).want(http.StatusOK, `action="/login"`, `name="next" value="/"`)
		fresh.logIn("admin", adminPassword, path).want(http.StatusOK, "Brokers up")
	}

	root := b.get("/").want(http.StatusOK).url
	thief := s.browser()
	thief.http.Jar.SetCookies(root, b.http.Jar.Cookies(root))
	thief.get("/").want(http.StatusOK)
	b.do(b.request(http.MethodPost, "/logout", nil)).want(http.StatusUnauthorized)
	thief.get("/").want(http.StatusUnauthorized)

	for range 2*access.MaxAttempts + 1 { // a new minute may begin in between
		if b.logIn("admin", "wrong", "/").status == http.StatusTooManyRequests {
			return
		}
	}
	t.Error("guessing goes on without a limit")
}

func TestSessionEndsWithThePassword(t *testing.T) {
	s := start(t, 1, slices.Concat(withLogins, []string{"sasl.enabled.mechanisms=PLAIN"})...)
	b := s.browser()
	s.setAlicesPassword("first")
	b.logIn("alice", "first", "/").want(http.StatusOK)
	s.setAlicesPassword("second")
	b.get("/").want(http.StatusUnauthorized)
	b.logIn("alice", "second", "/").want(http.StatusOK)
	testutil.Get(s.admin.AlterUserSCRAMs(t.Context(), []kadm.DeleteSCRAM{{User: "alice", Mechanism: kadm.ScramSha256}},
		nil))
	b.get("/").want(http.StatusUnauthorized)
}

func TestLoginUsesTheListenersMechanisms(t *testing.T) {
	s := start(t, 1, "listeners=PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0",
		"advertised.listeners=PLAINTEXT://node.invalid:1",
		"sasl.enabled.mechanisms=SCRAM-SHA-512,SCRAM-SHA-256")
	s.setAlicesPassword("secret")
	b := s.browser()
	b.get("/").want(http.StatusUnauthorized) // although another listener is open
	b.logIn("alice", "wrong", "/").want(http.StatusUnauthorized, "is wrong")
	b.logIn("alice", "secret", "/").want(http.StatusOK)
}

func TestACLs(t *testing.T) {
	s := start(t, 2, withLogins...)
	for _, topic := range []string{"orders", "listed", "payroll"} {
		s.create(topic, 2)
		s.produce(&kgo.Record{Topic: topic, Value: []byte("inside " + topic)}, &kgo.Record{
			Topic: topic, Partition: 1, Value: []byte("inside " + topic),
		})
		s.commit("shop", topic, 0)
		s.commit("auditors", topic, 0)
	}
	testutil.Get(s.admin.CreatePartitions(t.Context(), 2, "orders"))
	s.setAlicesPassword("secret")
	s.grant(kadm.NewACLs().Allow("User:alice").AllowHosts("*").Topics("listed").Groups("shop").Operations(
		kadm.OpDescribe))
	s.grant(kadm.NewACLs().Allow("User:alice").AllowHosts("*").Topics("orders").Operations(kadm.OpRead))

	admin, alice := s.browser(), s.browser()
	admin.logIn("admin", adminPassword, "/topics").want(http.StatusOK, "payroll", "!denied")
	admin.get("/topics/orders/growth").want(http.StatusOK, "auditors")
	alice.logIn("alice", "secret", "/topics").want(http.StatusOK, "orders", "listed",
		"Missing sizes: DescribeLogDirs was denied")
	for _, path := range everyPage {
		alice.await(path, func(r reply) bool { return r.status == http.StatusOK }).want(http.StatusOK, "!payroll",
			"!auditors")
	}
	for _, partition := range []string{"0", "1"} { // one on each node
		alice.await("/topics/orders/records?partition="+partition, func(r reply) bool { return r.has("inside orders") })
		alice.get("/topics/listed/records?partition="+partition).want(http.StatusForbidden, "Not authorised", "!inside")
	}
	for _, tab := range []string{"", "/records", "/key", "/growth"} {
		alice.get("/topics/payroll"+tab).want(http.StatusForbidden, "Not authorised")
		alice.get("/topics/absent"+tab).want(http.StatusForbidden, "Not authorised")
	}
	alice.get("/group?id=auditors").want(http.StatusNotFound, "!orders")
}

func TestACLsSeeTheVisitorsAddressOnEveryNode(t *testing.T) {
	s := start(t, 2, "acl.enable=true", "allow.everyone.if.no.acl.found=true")
	s.create("orders", 2)
	s.produce(&kgo.Record{Topic: "orders", Value: []byte("inside")}, &kgo.Record{
		Topic: "orders", Partition: 1, Value: []byte("inside"),
	})
	s.grant(kadm.NewACLs().Allow("User:*").AllowHosts("127.0.0.1").Topics("orders").Operations(kadm.OpRead))
	s.grant(kadm.NewACLs().Allow("User:*").AllowHosts("*").Topics("orders").Operations(kadm.OpDescribe))
	b := s.browser()
	for _, partition := range []string{"0", "1"} {
		path := "/topics/orders/records?partition=" + partition
		s.from.Store(elsewhere)
		b.await(path, func(r reply) bool { return r.status == http.StatusForbidden }).want(http.StatusForbidden,
			"Not authorised")
		s.from.Store(nil)
		b.await(path, func(r reply) bool { return r.has("inside") })
	}
}

func TestPasswordsStayOffTheNetwork(t *testing.T) {
	for allowed, status := range map[string]int{"false": http.StatusForbidden, "true": http.StatusOK} {
		t.Run(allowed, func(t *testing.T) {
			s := start(t, 1, slices.Concat(withLogins, []string{"console.allow.unencrypted=" + allowed})...)
			s.from.Store(elsewhere)
			if form := s.browser().get("/").has(`type="password"`); form != (status == http.StatusOK) {
				t.Errorf("a form is offered: %v", form)
			}
			s.browser().logIn("admin", adminPassword, "/").want(status)
		})
	}
}
