package client

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/position"
)

func loadAs(t *testing.T, name, text string, dialect Dialect) Settings {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testutil.Must(t, os.WriteFile(path, []byte(text), 0o600))
	settings, err := LoadFile(path, dialect)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return settings
}

func TestABackslashIsReadAsTheFilesClientWould(t *testing.T) {
	const shared, doubt = `group.id=a\tb` + "\n", "say which with --command-config-format"
	for _, c := range []struct {
		name, text string
		dialect    Dialect
		want       string
	}{
		{"a", shared + "metadata.broker.list=a", Either, `a\tb`},
		{"a", shared + "topic.acks=1", Either, `a\tb`},
		{"a", "[default]\r\ngroup.id=a\\\r\nsasl.username = u\r\n", Either, `a\`},
		{"a", "group.id=a\\u\\\nacks=1\ndebug=all", Either, `a\u\`},
		{"kcat.conf", shared, Either, `a\tb`},
		{"a", shared, Librdkafka, `a\tb`},
		{"a", shared + "max.poll.records=1", Either, "a\tb"},
		{"a", shared + "acks: 1", Either, "a\tb"},
		{"a", "group.id=a\\\n  b\nsasl.username=u", Either, "ab"},
		{"kcat.conf", shared + "sasl.username=u", Java, "a\tb"},
		{"a", shared, Either, doubt},
		{"a", shared + "sasl.username=u\nssl.truststore.type=JKS", Either, doubt},
		{"a", "group.id=plain\n# C:\\users\nother.name=C:\\users", Either, "plain"},
	} {
		settings := loadAs(t, c.name, c.text, c.dialect)
		testutil.Must(t, settings.Objection(noFlags, Producing))
		got := settings.Consumer.Group
		if err := settings.Objection(noFlags, Consuming); err != nil && strings.Contains(err.Error(), doubt) {
			got = doubt
		}
		if got != c.want {
			t.Errorf("%q in %s: got %q, want %q", c.text, c.name, got, c.want)
		}
	}
	mixed := loadAs(t, "a", `sasl.password=a\b`+"\n"+`ssl.truststore.location=C:\\ca.jks`, Either).Security
	testutil.Equal(t, string(mixed.Password)+" "+string(mixed.Authorities.Value), `a\b C:\ca.jks`)
}

func TestLibrdkafkasNames(t *testing.T) {
	s := loadAs(t, "a", `bootstrap.servers=old:1
metadata.broker.list=new:1
acks=all
topic.request.required.acks=1
topic.compression.codec=gzip
compression.codec=lz4
topic.compression.type=inherit
message.timeout.ms=0
message.max.bytes=0x1000
queue.buffering.max.ms=0.5
enable.idempotence=F
topic.partitioner=consistent_random
topic.auto.offset.reset=smallest
fetch.wait.max.ms=100
fetch.message.max.bytes=1000
socket.timeout.ms=1000
ssl.ca.location=probe
ssl.certificate.pem=C
ssl.key.pem=-----BEGIN PRIVATE KEY-----
ssl.endpoint.identification.algorithm=
enable.ssl.certificate.verification=false
topic.enable.auto.commit=false
`, Either)
	testutil.Must(t, s.Objection(noFlags, Producing, Placing, Consuming))
	p := s.Producer
	testutil.Equal(t, fmt.Sprintln(s.Brokers, p.Acks, p.Compression, p.DeliveryTimeout == longest, p.MaxRequestBytes,
		p.NotIdempotent, len(p.Options), s.Consumer.From, len(s.Consumer.Options), s.Ignored),
		"[new:1] 1 gzip true 4096 true 1 earliest 2 [topic.enable.auto.commit]\n")
	testutil.Equal(t, *p.Placement, Placement{Hash: partitioner.CRC32, DealEmpty: true})
	testutil.Equal(t, s.Security, Security{
		AnyCertificate: true, Certificate: Store{"ssl.certificate.pem", "C"},
		Key: Store{"ssl.key.pem", "-----BEGIN PRIVATE KEY-----"},
	})
}

func TestAValidValueStopsOnlyWhatUsesIt(t *testing.T) {
	const provider = "config.providers=env\n"
	for _, c := range []struct {
		text  string
		use   Use
		needs string // a line without which it is of no concern
		flag  string // that takes its place
	}{
		{"acks=2", Producing, "", "acks"},
		{"acks=1\nrequest.required.acks=0\nbuffer.memory=1", Producing, "", "acks"},
		{"partitioner.class=com.example.Mine", Placing, "", "partitioner"},
		{"group.protocol=streams", Consuming, "group.id=g", "partition"},
		{provider + "group.id=${env:G}", Consuming, "", "group"},
		{provider + "acks=${env:A}", Producing, "", "acks"},
		{"bearer.auth.credentials.source=OAUTHBEARER", Consuming, "schema.registry.url=u", "schema-registry"},
		{"sasl.mechanisms=GSSAPI", connecting, "security.protocol=sasl_ssl", "sasl-mechanism"},
		{"sasl.jaas.config=a.Krb5LoginModule required;", connecting, "security.protocol=SASL_SSL", "sasl-password"},
		{"ssl.keystore.type=PKCS11", connecting, "security.protocol=SSL", "tls-cert"},
		{"ssl.ca.location=a\nssl.ca.pem=b", connecting, "security.protocol=ssl", "tls-ca"},
	} {
		all := []Use{Producing, Placing, Consuming}
		others := slices.DeleteFunc(slices.Clone(all), func(use Use) bool { return use == c.use })
		settings := loadAs(t, "a", c.text+"\n"+c.needs, Either)
		if settings.Objection(noFlags, c.use) == nil {
			t.Errorf("%s does not stop its own command", c.text)
		}
		testutil.Must(t, settings.Objection(func(flag string) bool { return flag == c.flag }, all...))
		if c.use != connecting {
			testutil.Must(t, settings.Objection(noFlags, others...))
		}
		if c.needs != "" {
			testutil.Must(t, loadAs(t, "a", c.text, Either).Objection(noFlags, all...))
		}
	}
}

func TestTheEndsOfEachRangeMakeAClient(t *testing.T) {
	for name := range strings.FieldsSeq(`request.timeout.ms socket.timeout.ms metadata.max.age.ms retry.backoff.ms
		socket.connection.setup.timeout.ms default.api.timeout.ms linger.ms delivery.timeout.ms max.request.size
		fetch.min.bytes fetch.max.bytes max.partition.fetch.bytes fetch.max.wait.ms auto.commit.interval.ms`) {
		for _, value := range []string{"0", "+1", "2147483647"} {
			s := loadAs(t, "a", "bootstrap.servers=127.0.0.1:1\n"+name+"="+value, Either)
			options := slices.Concat(s.Producer.Options, s.Consumer.Options, s.Consumer.GroupOptions)
			client, err := (&Conn{Settings: s}).NewClient(options...) // connects only when used
			if err != nil {
				t.Fatalf("%s=%s: %v", name, value, err)
			}
			client.Close()
		}
	}
}

func TestAResetByDuration(t *testing.T) {
	now := time.Date(2026, 1, 31, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"PT1H": time.Hour, "P2DT3M": 48*time.Hour + 3*time.Minute, "pt0.5s": time.Second / 2,
		"P999999999D": now.Sub(time.UnixMilli(0)),
	} {
		from, err := position.Parse(loadAs(t, "a", "auto.offset.reset=by_duration:"+value, Either).Consumer.From, now)
		testutil.Must(t, err)
		testutil.Equal(t, now.Sub(from.Time), want)
	}
}

func TestARegistrysLogin(t *testing.T) {
	for _, text := range []string{
		"basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=u:hunter2:",
		"schema.registry.basic.auth.user.info=u:hunter2:",
		"basic.auth.credentials.source=SASL_INHERIT\nsasl.username=u\nsasl.password=hunter2:",
	} {
		settings, err := loadText(t, "schema.registry.url=https://u:hunter2@r\n"+text)
		testutil.Must(t, err)
		testutil.Equal(t, settings.Registry.User+" "+string(settings.Registry.Password), "u hunter2:")
		testutil.Equal(t, len(settings.Ignored), 0)
	}
}
