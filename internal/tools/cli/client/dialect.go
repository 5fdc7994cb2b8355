package client

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/partita-log/partita/internal/base/lazy"
)

// Dialect is the family of clients that a properties file was written for.
type Dialect int

// The dialects.
const (
	Either Dialect = iota
	Java
	Librdkafka
)

const sayWhich = "the file could be for either; say which with --command-config-format java or librdkafka"

// These match the names that only one family knows, whether or not a command acts on them.
var (
	javaName = anyOf(`sasl\.(jaas|login|client)\..* ssl\.truststore\..* ssl\.(enabled\.protocols|protocol|provider)
		ssl\.keystore\.(type|key|certificate\.chain) (key|value)\.(de)?serializer partitioner\..* config\.providers.*
		interceptor\.classes metric\.reporters metrics\..* default\.api\.timeout\.ms max\.(request\.size|block\.ms)
		max\.poll\.records fetch\.max\.wait\.ms buffer\.memory (send|receive)\.buffer\.bytes application\.id
		schema\.registry\.ssl\.(trust|key)store\..*`)
	librdkafkaName = anyOf(`metadata\.broker\.list sasl\.(mechanisms|username|password) topic\..* debug partitioner
		(schema\.registry\.)?ssl\.(ca|certificate|key)\.(location|pem) ssl\.crl\.location log_level log\..*
		enable\.(ssl\..*|partition\.eof|auto\.offset\.store|gapless\.guarantee)
		api\.version\..* broker\.(address|version)\..*
		socket\.(timeout\.ms|keepalive\.enable|nagle\.disable|max\.fails|(send|receive)\.buffer\.bytes) queued?\..*
		message\.(timeout\.ms|max\.bytes|send\.max\.retries) receive\.message\.max\.bytes request\.required\.acks
		compression\.(codec|level) batch\.num\.messages fetch\.(wait\.max\.ms|message\.max\.bytes|error\.backoff\.ms)
		statistics\.interval\.ms max\.in\.flight sasl\.kerberos\.(keytab|principal) sasl\.oauthbearer\.(method|config)`)

	librdkafkaFile = lazy.Regexp(`(?i)(^|[^a-z])(kcat|kafkacat|(lib)?rdkafka)([^a-z]|$)`)
	// librdkafkaLine is all that kcat takes: no space before the equals sign, and # for a comment.
	librdkafkaLine = lazy.Regexp(`^\s*($|#|[^\s=:!]+=)`)
)

func anyOf(patterns string) func() *regexp.Regexp {
	return lazy.Regexp(`^(` + strings.Join(strings.Fields(patterns), "|") + `)$`)
}

func dialectOfName(name string) Dialect {
	switch {
	case javaName().MatchString(name):
		return Java
	case librdkafkaName().MatchString(name):
		return Librdkafka
	}
	return Either
}

// dialectOf goes by the properties' names. If all are common to both, it goes by the syntax, and then the file's name.
func dialectOf(path string, lines []string) Dialect {
	named := map[Dialect]bool{}
	javaSyntax := false
	for _, line := range lines {
		if e, isProperty := splitLine(line); isProperty {
			named[dialectOfName(e.name)] = true
		}
		javaSyntax = javaSyntax || !librdkafkaLine().MatchString(line) && !strings.HasPrefix(line, "[") // INI sections
	}
	switch {
	case named[Java] && named[Librdkafka]:
		return Either
	case named[Librdkafka]:
		return Librdkafka
	case named[Java] || javaSyntax:
		return Java
	case librdkafkaFile().MatchString(filepath.Base(path)):
		return Librdkafka
	}
	return Either
}

// javaNames maps librdkafka's names to Java's for the same thing.
var javaNames = map[string]string{
	"metadata.broker.list":    "bootstrap.servers",
	"sasl.mechanisms":         "sasl.mechanism",
	"request.required.acks":   "acks",
	"compression.codec":       "compression.type",
	"queue.buffering.max.ms":  "linger.ms",
	"message.timeout.ms":      "delivery.timeout.ms",
	"message.max.bytes":       "max.request.size",
	"fetch.wait.max.ms":       "fetch.max.wait.ms",
	"fetch.message.max.bytes": "max.partition.fetch.bytes",
}

// ofTopic matches the properties that librdkafka also takes after "topic.". Those for commits are not among them,
// since in that form they are for a consumer that it has retired.
var ofTopic = anyOf(`acks request\.required\.acks (request|message|delivery)\.timeout\.ms partitioner
	compression\.(codec|type) auto\.offset\.reset`)

// usualName is the name under which a property is in the table.
func usualName(name string) string {
	if bare, _ := strings.CutPrefix(name, "topic."); ofTopic().MatchString(bare) {
		name = bare
	}
	if bare, _ := strings.CutPrefix(name, registryPrefix); strings.Contains(bare, ".auth.") {
		name = bare
	}
	if java, isAlias := javaNames[name]; isAlias {
		return java
	}
	return name
}
