package records

import (
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

func TestFields(t *testing.T) {
	const document = `{"id": 9007199254740993, "total": 1.50, "who": {"name": "Zo\u00eb", "vip": true, "tel": null},
		"lines": [{"sku": "a-1"}, {"sku": "b-2"}], "tags": ["x", "y"], "app.version": "7", "note": "",
		"big": 1.25E7}`
	for text, want := range map[string]bool{
		"id=9007199254740993": true, "id=9007199254740992": false, "total=1.5": true, "total=15": false,
		"who.name=Zoë": true, "who.name=Zo": false, "who.name~^Zo": true, `who.name="Zoë"`: true, "name=Zoë": false,
		"who.vip=true": true, "who.vip=false": false, "who.tel=null": true, "who.tel": true, "who.fax": false,
		"lines.sku=b-2": true, "lines.1.sku=b-2": true, "lines.0.sku=b-2": false, "tags=y": true, "tags=z": false,
		"app.version=7": true, "$.who.vip=true": true, ".who.vip=true": true, "note=": true, "id=": false,
		"id~^900": true, "big=12500000": true, "big=1.25": false, "id.x": false, "total=1e999999999": false,
	} {
		filter := testutil.Get(FilterSpec{Fields: []string{text}}.Compile())
		for _, spelling := range []string{document, strings.ReplaceAll(document, `\u00eb`, "ë")} {
			if filter.acceptsValue([]byte(spelling)) != want {
				t.Errorf("%s: want %v in %s", text, want, spelling)
			}
		}
		if filter.acceptsValue(nil) || filter.acceptsValue([]byte(text)) {
			t.Errorf("%s matches what is not JSON", text)
		}
	}
}

func TestHeaders(t *testing.T) {
	headers := []Header{{[]byte("a"), []byte("1")}, {[]byte("a"), []byte("x=2")}, {[]byte("null"), nil}}
	for text, want := range map[string]bool{
		"a": true, "b": false, "a=1": true, "a=x=2": true, "a=x": false, "a~2$": true, "a~^2": false,
		"null": true, "null=": false,
	} {
		if testutil.Get(FilterSpec{Headers: []string{text}}.Compile()).acceptsHeaders(headers) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestParseKey(t *testing.T) {
	for _, c := range []struct {
		text     string
		encoding KeyEncoding
		want     []string
	}{
		{"zoë\xff", Text, []string{"zoë\xff"}},
		{`C:\dir\\`, Text, []string{`C:\dir\\`}},
		{`\x00é\xff\n\u202e\d`, Text, []string{`\x00é\xff\n\u202e\d`, "\x00é\xff\n\u202e\\d"}},
		{`\\x00`, Text, []string{`\\x00`, "\\\x00"}},
		{"00 ff", Hex, []string{"\x00\xff"}},
		{"AP8=", Base64, []string{"\x00\xff"}},
		{"0", Hex, nil},
		{"AP8", Base64, nil},
	} {
		keys, err := ParseKey(c.text, c.encoding)
		var got []string
		for _, key := range keys {
			got = append(got, string(key))
		}
		testutil.DeepEqual(t, got, c.want)
		testutil.Equal(t, err != nil, c.want == nil)
	}
}
