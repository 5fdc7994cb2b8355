package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"strings"
	"testing"
)

func rawSubject(t testing.TB, parts ...pkix.AttributeTypeAndValue) []byte {
	var name pkix.RDNSequence
	for _, part := range parts {
		name = append(name, pkix.RelativeDistinguishedNameSET{part})
	}
	raw, err := asn1.Marshal(name)
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func attribute(value string, oid ...int) pkix.AttributeTypeAndValue {
	return pkix.AttributeTypeAndValue{Type: oid, Value: value}
}

func TestSubjectIsSpelledAsInJava(t *testing.T) {
	raw := rawSubject(t, attribute("org", 0, 9, 2342, 19200300, 100, 1, 25), attribute(" a,CN=root ", 2, 5, 4, 3),
		attribute("7", 2, 5, 4, 5), attribute("Café", 2, 5, 4, 10))
	got, err := SubjectRules{{}}.Principal(&x509.Certificate{RawSubject: raw})
	if want := User(`O=Café,2.5.4.5=#130137,CN=\ a\,CN\=root\ ,DC=org`); got != want || err != nil {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	if got, err := (SubjectRules{{}}).Principal(&x509.Certificate{RawSubject: rawSubject(t)}); err == nil {
		t.Errorf("an empty subject gave %s", got)
	}
}

var ruleCases = map[string]string{
	"":                                     "CN=Duke,OU=a/b",
	" DEFAULT ":                            "CN=Duke,OU=a/b",
	"RULE:^CN=(.*?),OU=.*$/$1/":            "Duke",
	"RULE:CN=(.*),OU=(.*)/$1_at_$2/U,":     "DUKE_AT_A/B",
	`RULE:CN=(?<n>\w+),OU=a\/b/\$${n}\//L`: "$duke/",
	"RULE:CN=Duke/part/, RULE:.*/all/, DEFAULT": "all",
	"RULE:CN=Duke/part/":                        "",
	"RULE:a/b":                                  "is neither DEFAULT nor RULE",
	"DEFAULTS":                                  "is neither DEFAULT nor RULE",
	"DEFAULT,RULE:(?=a)/b/":                     "rule 2: error parsing regexp",
	"RULE:x)|(.*/b/":                            "error parsing regexp",
	"RULE:(.*)/$2/":                             "$2 names no group",
}

func TestSubjectRules(t *testing.T) {
	for text, want := range ruleCases {
		rules, err := ParseSubjectRules(text)
		if got := rules.apply("CN=Duke,OU=a/b"); err == nil && got != want ||
			err != nil && (want == "" || !strings.Contains(fmt.Sprint(err), want)) {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzSubjectRules(f *testing.F) {
	for text := range ruleCases {
		f.Add(text, rawSubject(f, attribute("a/b", 2, 5, 4, 11), attribute("Duke", 2, 5, 4, 3)))
	}
	f.Fuzz(func(t *testing.T, text string, subject []byte) {
		rules, err := ParseSubjectRules(text)
		if err != nil {
			return
		}
		if principal, err := rules.Principal(&x509.Certificate{RawSubject: subject}); err == nil &&
			principal.Name() == "" {
			t.Fatal("a principal has no name")
		}
	})
}
