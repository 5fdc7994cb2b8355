package client

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	scramModule = "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required "
	plainModule = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
	login       = `username="u" password="hunter2";` + "\n"
)

func noFlags(string) bool { return false }

func loadText(t *testing.T, text string) (Settings, error) {
	path := filepath.Join(t.TempDir(), "client.properties")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, err := LoadFile(path, Either)
	if err == nil {
		err = settings.Objection(noFlags)
	}
	if err == nil {
		_, err = settings.Security.load()
	}
	if shown := fmt.Sprintf("%v %+v %#v", err, settings, settings); strings.Contains(shown, "hunter2") {
		t.Errorf("the password shows in %s", shown)
	}
	return settings, err
}

func TestLoginsAsPeopleWriteThem(t *testing.T) {
	for text, mechanism := range map[string]string{
		"security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-256\n" + scramModule + login: ScramSHA256,
		"security.protocol = sasl_ssl \r\n" + plainModule +
			"\\\r\n  username='u' \\\r\n  password='hunter2' \r\n": Plain,
		"security.protocol: SASL_SSL\nsasl.mechanism=\nssl.truststore.location=\n" +
			scramModule + login: ScramSHA512,
		"security.protocol=SASL_SSL\nsasl.mechanisms=plain\n" +
			"sasl.username=u\nsasl.password=hunter2\n": Plain,
		"bootstrap.servers=SASL_SSL://a:1\nsecurity.protocol=SASL_PLAINTEXT\n" +
			plainModule + login: Plain,
	} {
		settings, err := loadText(t, text)
		if want := (Security{TLS: true, SASL: true, Mechanism: mechanism, User: "u", Password: "hunter2"}); err !=
			nil || settings.Security != want || len(settings.Ignored) > 0 {
			t.Errorf("%s: got %+v, %v", text, settings, err)
		}
	}
}

func TestSecurityMistakesInAFile(t *testing.T) {
	const iam = "sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;"
	for text, want := range map[string]string{
		"sasl.mechanism=GSSAPI":      "Kerberos (GSSAPI) is not supported",
		"sasl.mechanism=OAUTHBEARER": "OAuth (OAUTHBEARER) is not supported",
		iam:                          "AWS IAM (AWS_MSK_IAM) is not supported",
		"sasl.mechanism=SCRAM":       `"SCRAM" is not a SASL mechanism`,
		"sasl.jaas.config=hunter2":   "`required` is missing",
		"sasl.jaas.config=my.M required " + login: "login module " +
			"is not supported",
		"sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required keyTab=/etc/a;": "Kerberos",
		"":                            "SASL needs a user",
		scramModule + `username="u";`: `the password of user "u" is missing`,
		scramModule + "\n" + login:    "end each of its lines but the last with a backslash",
		scramModule + "\\ \n" + login: "with no space after that",
		"sasl.mechanism=PLAIN \\\n" + plainModule + login: "sasl.mechanism runs on " +
			"into another property",
		"ssl.keystore.location=a.p12 ssl.keystore.password=hunter2": "ssl.keystore.location " +
			"runs on",
		"ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nhunter2\n" + plainModule + login: "needs its certificate",
		"config.providers=file\n" + plainModule + `password="${file:/a:b}";`:            "config provider",
		"ssl.truststore.location=a\nssl.truststore.certificates=b":                      "is set too",
		"ssl.truststore.location=absent.jks\n" + plainModule + login: `ssl.truststore.location ` +
			`"absent.jks": no such file`,
		"ssl.keystore.type=PKCS11": "convert the store",
		`ssl.endpoint.identification.algorithm=""`: "leave nothing after " +
			"the equals sign",
	} {
		_, err := loadText(t, "security.protocol=SASL_SSL\n"+text)
		if render.ExitStatusOf(err) != render.ExitBadInput || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestStrayLinesAreCountedAndNotShown(t *testing.T) {
	settings, err := loadText(t, "hunter2\nmy.hunter2\nAbhunter2==\nretries=1\nother.user.info=u:hunter2\n")
	if got, want := strings.Join(settings.Ignored, ", "), "other.user.info, retries, "+
		"3 lines that are empty or no properties"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestHostNames(t *testing.T) {
	ca := certtest.NewAuthority(t)
	named := ca.Issue(t, pkix.Name{CommonName: "common"}, "*.example.com").Certificate.Leaf
	unnamed := *named
	unnamed.DNSNames = nil
	foreign := certtest.NewAuthority(t).Issue(t, pkix.Name{CommonName: "foreign"}).Certificate.Leaf
	for _, c := range []struct {
		leaf    *x509.Certificate
		host    string
		anyHost bool
		want    string
	}{
		{named, "a.example.com", false, ""},
		{named, "127.0.0.1", false, ""},
		{named, "common", false, "its certificate is for localhost, *.example.com, 127.0.0.1, ::1, not for common"},
		{named, "other", true, ""},
		{&unnamed, "common", false, ""},
		{&unnamed, "other", false, "its certificate is for common, 127.0.0.1, ::1, not for other"},
		{foreign, "localhost", true, "which is not trusted"},
	} {
		client := credentials{tls: &tls.Config{RootCAs: ca.Pool()}, anyHost: c.anyHost}
		err := client.verify(c.host, []*x509.Certificate{c.leaf})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(client.mismatchIn(err).cause, c.want) {
			t.Errorf("%s: got %v, want %q", c.host, err, c.want)
		}
	}
}

func TestLibrdkafkasTrust(t *testing.T) {
	ca, dir := certtest.NewAuthority(t), t.TempDir()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Certificate.Leaf.Raw})
	testutil.Must(t, os.WriteFile(filepath.Join(dir, "0a1b2c3d.0"), authority, 0o600))
	testutil.Must(t, os.WriteFile(filepath.Join(dir, "README"), []byte("text"), 0o600))
	own := ca.Issue(t, pkix.Name{CommonName: "own"}).Certificate.Leaf
	foreign := certtest.NewAuthority(t).Issue(t, pkix.Name{CommonName: "foreign"}).Certificate.Leaf
	for _, check := range []bool{true, false} {
		settings, err := loadText(t, fmt.Sprintf(
			"security.protocol=ssl\nssl.ca.location=%s\nenable.ssl.certificate.verification=%t", dir, check))
		testutil.Must(t, err)
		client, err := settings.Security.load()
		testutil.Must(t, err)
		testutil.Must(t, client.verify("localhost", []*x509.Certificate{own}))
		testutil.Equal(t, client.verify("localhost", []*x509.Certificate{foreign}) != nil, check)
	}
}

// The first broker may be fine, and the one that it advertises not.
func TestLaterMismatchExplainsATimeout(t *testing.T) {
	conn := &Conn{Settings: Settings{Brokers: []string{"seed:1"}}}
	conn.faults.set("inner:1", fmt.Errorf("unable to dial: %w", &mismatch{"cause", "remedy"}))
	err := conn.Explain("act", os.ErrDeadlineExceeded)
	if _, ok := errors.AsType[*mismatch](err); !ok || render.ExitStatusOf(err) != render.ExitBadInput ||
		err.Error() != "cannot act: no connection to inner:1: cause; remedy" {
		t.Errorf("got %v", err)
	}
}
