package pages_test

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
)

// goOn posts the page's form for that.
func (b browser) goOn(r reply) reply {
	form, values := url.Values{}, r.all(`type="hidden" name="\w+" value="([^"]*)"`)
	for i, name := range r.all(`type="hidden" name="(\w+)"`) {
		form.Set(name, values[i])
	}
	return b.do(b.request(http.MethodPost, r.url.RequestURI(), form))
}

// avroName is a key or a value of the registry's one schema.
func avroName(name string) string {
	return "\x00\x00\x00\x00\x07" + string(binary.AppendVarint(nil, int64(len(name)))) + name
}

// startRegistry returns the setting that names it.
func startRegistry(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/schemas/ids/7" {
			http.NotFound(w, r)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]string{
			"schema": `{"type":"record","name":"User","fields":[{"name":"name","type":"string"}]}`,
		})
	}))
	t.Cleanup(server.Close)
	return "console.schema.registry.url=" + server.URL
}

func TestCopiedKeyFindsItsRecord(t *testing.T) {
	long := strings.Repeat("é", 700)
	keys := []string{
		"plain", "", " ", "plain ", " plain", "two  spaces", "line\nbreak", "cr\r\n", "tab\t", `back\slash`,
		`c:\new\x41`, "\\n\n", `\\`, "\xff\xfe", "caf\xe9", "\x00", "a\u202eb", "no\u00a0break", "\ufffd", "a+b&c=%20#",
		`"plain"`, `{"name": "bob"}`, "0xzz", "\x00\x00\x00\x00\x00\x00\x00\x2a", "\x00\x00\x01\x8d\x00\x00\x00\x2a",
		long[:300], long + "1", long + "2", long + "\n", strings.Repeat("\xff", 20_000), strings.Repeat("\x01", 1024),
		avroName("alice"), avroName("a b\n\u202e<"), avroName(long[:400] + "1"), avroName(long[:400] + "2"),
		"\x00\x00\x00\x00\x09unknown schema",
	}
	for name, settings := range map[string][]string{"alone": nil, "registry": {startRegistry(t)}} {
		t.Run(name, func(t *testing.T) {
			s := start(t, 1, settings...)
			s.create("orders", 7)
			var records []*kgo.Record
			for _, key := range keys { // as a partitioner of its own may place them
				records = append(records, &kgo.Record{
					Topic: "orders", Partition: 3, Key: []byte(key), Value: make([]byte, 100), // which is compressed
				})
			}
			s.produce(append(records, &kgo.Record{Topic: "orders", Partition: 3})...)
			b := s.browser()
			list := b.get("/topics/orders/records?partition=3")
			texts, links := list.all(`record-key.*?"bytes">([^<]*)`)[1:], list.all(`class="find" href="([^"]*)`)
			slices.Reverse(texts)
			slices.Reverse(links)
			for i := range keys {
				for _, path := range []string{links[i], "/topics/orders/search?key=" + url.QueryEscape(texts[i])} {
					r := b.get(path).want(http.StatusOK, "record?partition=3&")
					if found := r.offsets(); !slices.Equal(found, []int{i}) {
						t.Errorf("%.100s finds %v, want the key %.40q at %d", path, found, keys[i], i)
					}
				}
			}
			b.get("/topics/orders/search?key=plai").want(http.StatusOK, ">0 matches")
			b.get("/topics/orders/search?key=%090xfffe+").wantOffsets(13, 13, 1)
			b.get("/topics/orders/key?key=0xfffe").want(http.StatusOK, "is the 2 bytes", "is the 6 bytes")
			b.get("/topics/orders/key?key=plain").want(http.StatusOK, "murmur2", "!If the key is", "!stored bytes")
			testutil.Equal(t, b.get(`/topics/orders/key?key={"name":"alice"}`).has("stored bytes"), settings != nil)
		})
	}
}

func TestSchemasOnPages(t *testing.T) {
	for name, c := range map[string]struct{ settings, texts []string }{
		"alone":    {nil, []string{">schema 7<", "0x0000000007", ">schema 9<", `{"plain":1}`, "!Not decoded"}},
		"registry": {[]string{startRegistry(t)}, []string{"Avro, schema 7", `{"name":"alice"}`, "Not decoded"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, 1, c.settings...)
			s.create("orders", 1)
			values := []string{avroName("alice"), avroName("<script>"), "\x00\x00\x00\x00\x09" + `{"plain":1}`}
			s.fill("orders", len(values), func(i int) []byte { return []byte(values[i]) })
			b := s.browser()
			for _, page := range []string{"records", "search?from=0"} {
				r := b.get("/topics/orders/"+page).want(http.StatusOK, c.texts...)
				if strings.Contains(r.raw, "<script>") {
					t.Errorf("%s has the markup itself", page)
				}
			}
			b.get("/topics/orders/record?offset=0").want(http.StatusOK, c.texts[:2]...)
			r := b.get("/topics/orders/search?field=name%3Dalice").want(http.StatusOK, "Could not look into")
			testutil.Equal(t, len(r.offsets()), len(c.settings))
		})
	}
}

func TestSearchPage(t *testing.T) {
	s := start(t, 1)
	for _, topic := range []string{"orders", "orders-old", "refunds"} {
		s.create(topic, 2)
		s.fill(topic, 120, small)
	}
	s.produce(&kgo.Record{
		Topic: "orders", Partition: 1, Key: []byte("k7"),
		Headers: []kgo.RecordHeader{{Key: "via", Value: []byte("web")}},
	})
	b, day := s.browser(), noon.Format(time.DateOnly)
	for query, text := range map[string]string{
		"key=k7": "2 matches<", "key=k7&partitions=1": "1 match<", "key=k7&topics=orders*,+refunds": "4 matches<",
		"contains=11": "11 matches<", "field=n%3D11": "1 match<", "matches=:1.}": "10 matches<",
		"header=via%3Dweb": "1 match<", "header=via%3Dapp": "0 matches<", "key=k7&contains=8": "0 matches<",
		"from=" + day + "+12:01&to=" + day + "+12:01:10": "10 matches<", "from=100&to=103": "3 matches<",

		"matches=(": "missing closing", "from=soon": "is not a position", "from=1h&to=2h": "Nothing lies in that range",
		"partitions=2": "has no partition 2", "partitions=3-1": "names no partitions",
		"partitions=0-2000000000": "too many partitions", "topics=absent": `There is no topic "absent"`,
		"topics=absent*": "No topic that this user may see", "topics=,": "Name a topic",
	} {
		r := b.get("/topics/orders/search?"+query).want(http.StatusOK, text)
		testutil.Equal(t, r.has("Nothing was left out"), strings.HasSuffix(text, "<"))
	}
	b.get("/topics/orders/search").want(http.StatusOK, `!id="results"`)

	r := b.get("/topics/orders/search?contains=n").wantOffsets(0, 49, 50).want(http.StatusOK, "50 matches so far",
		"the rest has not been searched", "Go on")
	b.goOn(r).wantOffsets(50, 99, 50).want(http.StatusOK, "100 matches so far")
	b.goOn(b.goOn(r)).wantOffsets(100, 119, 20).want(http.StatusOK, "120 matches<", "Nothing was left out", "!Go on")

	// What one step has missed is still told after the last.
	var start kadm.Offsets
	start.AddOffset("orders", 0, 60, -1)
	testutil.Get(s.admin.DeleteRecords(t.Context(), start))
	b.goOn(b.goOn(r)).wantOffsets(110, 119, 10).want(http.StatusOK, "110 matches in what was read", "lost records")
	b.do(b.request(http.MethodPost, "/topics/orders/search?key=a", url.Values{"so": {"{"}})).want(http.StatusOK,
		"begin again")
}

func TestTailPage(t *testing.T) {
	s := start(t, 1)
	s.create("orders", 2)
	s.fill("orders", 3, small)
	b := s.browser()
	opened, filtered := b.get("/topics/orders/tail").want(http.StatusOK, `!"n"`), b.get("/topics/orders/tail?key=k1")
	s.fill("orders", 5, small)
	r := b.goOn(opened).wantOffsets(7, 3, 5).want(http.StatusOK, `data-skipped="0"`)
	b.goOn(filtered).wantOffsets(4, 4, 1)
	s.fill("orders", 130, small)
	r = b.goOn(r).wantOffsets(107, 8, 100).want(http.StatusOK, `data-skipped="30"`, `value="orders:0=138,1=0"`)

	testutil.Get(s.admin.DeleteTopic(t.Context(), "orders"))
	b.goOn(filtered).want(http.StatusNotFound, "No such topic")
	s.create("orders", 2)
	b.goOn(r).want(http.StatusGone, "The topic was deleted")
}

func TestSearchAndTailObeyACLs(t *testing.T) {
	s := start(t, 1, withLogins...)
	s.setAlicesPassword("secret")
	reading := kadm.NewACLs().Allow("User:alice").AllowHosts("*").Topics("orders").Operations(kadm.OpRead)
	s.grant(reading)
	s.grant(kadm.NewACLs().Allow("User:alice").AllowHosts("*").Topics("orders", "listed").Operations(kadm.OpDescribe))
	for _, topic := range []string{"orders", "listed", "payroll"} {
		s.create(topic, 1)
		s.produce(&kgo.Record{Topic: topic, Value: []byte("inside " + topic)})
	}
	alice := s.browser()
	alice.logIn("alice", "secret", "/topics/orders/search?topics=*").want(http.StatusOK, "inside orders",
		"!inside listed", "of listed could not be read", "!payroll", "!Nothing was left out", "!% of the way")
	alice.get("/topics/orders/search?topics=payroll").want(http.StatusOK, "No ACL lets you see", "!inside")
	alice.get("/topics/listed/record?offset=0&download=value").want(http.StatusForbidden, "!inside")
	alice.get("/topics/payroll/tail").want(http.StatusForbidden)

	tail := alice.get("/topics/orders/tail").want(http.StatusOK)
	s.produce(&kgo.Record{Topic: "orders", Value: []byte("inside")})
	s.browser().goOn(tail).want(http.StatusUnauthorized, "!inside")
	testutil.Get(s.admin.DeleteACLs(t.Context(), reading))
	alice.goOn(tail).want(http.StatusForbidden, "Not authorised", "!inside")
}
