package jaas

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

var written = map[string]string{
	`a.Module required username="u" password="p";`:                            "p",
	`a.Module REQUIRED password='p "q"' username='u' ;`:                       `p "q"`,
	"a.Module\trequired\n  username = \"u\"\n  password = \"p\"":              "p",
	`a.Module required username=u password=p-1_$.x;;`:                         "p-1_$.x",
	`a.Module required username="u"password="a;b=c//d/*e";`:                   "a;b=c//d/*e",
	`a.Module /* old: password="x" */ required username="u" password="p"; //`: "p",
	`a.Module required username="u" password="\"\\\t\101\477\q";`:             "\"\\\tA'7q",
	"a.Module\u00a0required username=\"u\" password=\"pä€\";":                 "pä€",
}

func TestAsPeopleWriteIt(t *testing.T) {
	for text, password := range written {
		entry, err := Parse(text)
		if err != nil || entry.Module != "a.Module" || entry.Options["username"] != "u" ||
			entry.Options["password"] != password {
			t.Errorf("%s: got %+v, %v", text, entry, err)
		}
	}
}

var mistakes = map[string]string{
	``:                               "the login module's name is expected",
	`M password="hunter2";`:          "`required` is missing",
	`M required password="hunter2;`:  "the quote at character 21 is not closed",
	`M required password="hunter2\"`: "is not closed",
	`M required password=“hunter2”;`: "character 21 is a typographic quote",
	`M required password=x!hunter2;`: "a value in quotes is expected",
	`M required password=x//hunter2`: "a value in quotes is expected",
	`M required password="x"hunter2`: "an equals sign is expected",
	`M required u="x", p="hunter2";`: "an option's name is expected at character 17",
	`M required; password="hunter2"`: "more after the semicolon",
	`"M required password=hunter2;"`: "the whole value is in quotes",
	`Client { M required p=hunter2}`: "a section of a JAAS file",
}

func TestMistakesAreNamedAndNotQuoted(t *testing.T) {
	for text, want := range mistakes {
		if _, err := Parse(text); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, samples := range []map[string]string{written, mistakes} {
		for text := range samples {
			f.Add(text)
		}
	}
	quoting := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, text string) {
		const secret = "hunter2"
		if _, err := Parse(text + secret); err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("the error quotes the text: %v", err)
		}
		entry, err := Parse(`M required password="` + quoting.Replace(text) + `";`)
		if utf8.ValidString(text) && (err != nil || entry.Options["password"] != text) {
			t.Errorf("as a password it came back as %+v, %v", entry, err)
		}
	})
}
