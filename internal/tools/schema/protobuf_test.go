package schema

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/partita-log/partita/internal/base/testutil"
)

const shop = `syntax = "proto3"; package shop;
import "google/protobuf/any.proto"; import "google/protobuf/timestamp.proto"; import "google/type/date.proto";
import "confluent/type/decimal.proto"; import "common/item.proto";
message Order { string order_id = 1 [(confluent.field_meta) = { tags: ["PII"] }]; int32 count = 2; }
message Event {
  message Paid { google.protobuf.Timestamp at = 1; google.type.Date due = 2; }
  message Refund { confluent.type.Decimal amount = 1; common.Item item = 2; }
  google.protobuf.Any detail = 1;
  Event cause = 2;
}
message Batch { repeated Order orders = 1; }
message Tagged {
  repeated TagsEntry tags = 1;
  message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
}
message Basket { map<string, int32> counts = 1; message Line { string sku = 1; } }`

func shopRegistry() *Registry {
	return serving("PROTOBUF", shop, reference{"common/item.proto", "item", 1}).
		with("item", `syntax = "proto2"; package common; message Item { required string sku = 1; }`).registry()
}

func field(number protowire.Number, content string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
}

func TestProtobufValues(t *testing.T) {
	r := shopRegistry()
	packed := func(name, content string) string { return field(1, field(1, "t/"+name)+field(2, content)) }
	for payload, want := range map[string]string{
		"\x00":                         `{"order_id":"","count":0}`,
		"\x02\x00" + field(1, "<a>"):   `{"order_id":"<a>","count":0}`,
		"\x00\x10\x05" + field(9, "x"): `{"order_id":"","count":5,"@unknown_fields":["shop.Order.9"]}`,
		"\x02\x02" + field(9, "x"):     `{"@unknown_fields":["shop.Event.9"]}`,

		"\x04\x02\x00" + field(1, "\x08\x01") + field(2, "\x10\x03"): `{"at":"1970-01-01T00:00:01Z",` +
			`"due":{"year":0,"month":3,"day":0}}`,
		"\x04\x02\x02" + field(1, field(1, "\x01")) + field(2, field(1, "s")): `{"amount":{"value":"AQ==",` +
			`"precision":0,"scale":0},"item":{"sku":"s"}}`,
		"\x02\x02" + packed("common.Item", field(1, "s")): `{"detail":{"@type":"t/common.Item","sku":"s"}}`,
		"\x02\x02" + packed("shop.Event", packed("other.Thing", "\xff")): `{"detail":{"@type":"t/shop.Event",` +
			`"detail":{"@type":"t/other.Thing","value":"/w=="}}}`,
		"\x04\x08\x00" + field(1, "s"):                     `{"sku":"s"}`,
		"\x02\x06" + field(1, field(1, "k")+field(2, "v")): `{"tags":{"k":"v"}}`,
	} {
		wantJSON(t, r, payload, want)
	}
}

func TestProtobufThatDoesNotFit(t *testing.T) {
	r := shopRegistry()
	for _, payload := range []string{
		"", "\x01", "\x02", "\x02\x10", "\x02\x01", "\x00\x0a\x05a", "\x00\x0a\x02\xff\xff",
	} {
		wantFailure(t, r, payload, "do not fit")
	}
	nested := ""
	for range 300 {
		nested = field(2, nested)
	}
	wantFailure(t, r, "\x02\x02"+nested, "too deeply")
	wantFailure(t, r, "\x02\x04"+strings.Repeat(field(1, ""), maxValues), "more than")
	wantFailure(t, serving("PROTOBUF", shop).registry(), "\x00", "not among the schema's references")
	cycle := reference{"a.proto", "a", 1}
	wantFailure(t, serving("PROTOBUF", `import "a.proto";`, cycle).with("a", `import "a.proto";`, cycle).registry(),
		"\x00", "cycle")
	const falseAny = `syntax = "proto3"; package google.protobuf; message Any { int32 a = 5; }`
	wantFailure(t, serving("PROTOBUF", falseAny).registry(), "\x00", "cannot decode")
}

func TestProtobufAsADescriptor(t *testing.T) {
	file := protodesc.ToFileDescriptorProto(durationpb.File_google_protobuf_duration_proto)
	file.Package = new("shop")
	for _, field := range file.GetMessageType()[0].GetField() {
		field.JsonName = nil // as in Python's generated code
	}
	text := base64.StdEncoding.EncodeToString(testutil.Get(proto.Marshal(file)))
	wantJSON(t, serving("PROTOBUF", text).registry(), "\x00\x10\x01", `{"seconds":"0","nanos":1}`)
}

func TestEveryBuiltInImportCompiles(t *testing.T) {
	lines := []string{`syntax = "proto3"; message M {}`}
	for name := range builtInImports {
		lines = append(lines, fmt.Sprintf("import %q;", name))
	}
	wantJSON(t, serving("PROTOBUF", strings.Join(lines, "\n")).registry(), "\x00", `{}`)
}

func FuzzPayloads(f *testing.F) {
	f.Add([]byte("\x02\x02\x04\x00"))
	f.Add([]byte("\x02\x02" + field(1, field(1, "t/shop.Order")+field(2, field(1, "a")))))
	registries := []*Registry{shopRegistry(), serving("", linkedList).registry(), serving("JSON", "{}").registry()}
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, r := range registries {
			if got := r.Decode(t.Context(), framed(7, string(payload))); got.JSON != nil && !json.Valid(got.JSON) {
				t.Errorf("%q is not JSON", got.JSON)
			}
		}
	})
}
