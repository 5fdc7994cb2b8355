package records_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/records"
	"github.com/partita-log/partita/internal/tools/schema"
	"github.com/partita-log/partita/partitatest"
)

func TestSearchSeesDecodedKeysAndValues(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !strings.HasSuffix(request.URL.Path, "/ids/1") {
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
			return
		}
		fmt.Fprintf(w, `{"schema":%q}`, `{"type":"record","name":"R","fields":[{"name":"name","type":"string"}]}`)
	}))
	defer server.Close()
	registry := testutil.Get(schema.New(schema.Options{URL: server.URL}))
	defer registry.Close()
	avro := func(id byte, name string) []byte { return append([]byte{0, 0, 0, 0, id, byte(2 * len(name))}, name...) }

	r := newSearchRig(t, partitatest.Topic("people", 4))
	r.CheapBytes = 1
	var all []*kgo.Record
	for i := range 300 {
		framed := avro(1, fmt.Sprint("user-", i))
		all = append(all, &kgo.Record{Key: framed, Value: framed, Partition: partitioner.Murmur2.Partition(framed, 4)})
	}
	r.write("people", all...)
	want := string(avro(1, "user-7"))

	for key, skipped := range map[string]int{`{ "name": "user-7" }`: 0, want: 3} {
		query := keyQuery("people", key)
		query.Registry = registry
		found, result := r.search(query)
		testutil.Equal(t, found, want)
		testutil.Equal(t, countSkipped(result), skipped)
	}

	query := records.Query{
		Topics: []string{"people"}, Filter: testutil.Get(records.FilterSpec{Fields: []string{"name=user-7"}}.Compile()),
	}
	found, result := r.search(query)
	testutil.Equal(t, found, "")
	testutil.Equal(t, result.Undecoded.Records, 300)
	testutil.Equal(t, result.Complete(), false)

	query.Registry = registry
	found, result = r.search(query)
	testutil.Equal(t, found, want)
	testutil.Equal(t, result.Complete(), true)

	r.write("people", &kgo.Record{Value: avro(2, "user-7")})
	_, result = r.search(query)
	testutil.Equal(t, result.Undecoded.Records, 1)
}
