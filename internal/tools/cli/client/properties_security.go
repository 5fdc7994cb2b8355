package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/config/jaas"
)

func (s *Security) properties(dialect Dialect) map[string]property {
	const passwordFlags = "sasl-password sasl-password-file"
	table := map[string]property{
		"security.protocol": {set: func(protocol string) error {
			return choice(func(protocol string) {
				s.TLS, s.SASL = s.TLS || strings.HasSuffix(protocol, "ssl"), strings.HasPrefix(protocol, "sasl")
			}, "plaintext", "ssl", "sasl_plaintext", "sasl_ssl")(cmp.Or(protocol, "plaintext"))
		}},
		"sasl.mechanism": {loggingIn, "sasl-mechanism", func(name string) (err error) {
			if name != "" {
				s.Mechanism, err = ParseMechanism(name)
			}
			return orUnusable(err)
		}},
		"sasl.jaas.config": {loggingIn, passwordFlags, func(config string) error {
			return orUnusable(s.setLogin(config))
		}},
		"sasl.username":                       {loggingIn, "sasl-user", text(func(user string) { s.User = user })},
		"sasl.password":                       {loggingIn, passwordFlags, secret(&s.Password)},
		"enable.ssl.certificate.verification": {encrypting, "", boolean(func(on bool) { s.AnyCertificate = !on })},
		"ssl.endpoint.identification.algorithm": {encrypting, "", func(algorithm string) error {
			// An empty value turns the check off for Java, and leaves it on for kcat.
			s.AnyHost = algorithm == "" && dialect != Librdkafka || strings.EqualFold(algorithm, "none")
			if slices.Contains([]string{"", "none", "https", "ldap", "ldaps"}, strings.ToLower(algorithm)) {
				return nil
			}
			return cannot("%q is not https; to accept any host name, leave nothing after the equals sign, "+
				"or for librdkafka write none", algorithm)
		}},
	}
	maps.Copy(table, s.storeProperties("", dialect))
	return table
}

// storeProperties are those that name certificates and keys, each after a prefix.
func (s *Security) storeProperties(prefix string, dialect Dialect) map[string]property {
	const trustFlags, keyFlags = "tls-ca", "tls-cert"
	storeType := func(kind string) error {
		if slices.Contains([]string{"", "PEM", "PKCS12", "JKS"}, strings.ToUpper(kind)) {
			return nil // the content tells which
		}
		return cannot("%q is not supported; convert the store to PKCS12, JKS or PEM", kind)
	}
	table := map[string]property{
		prefix + "ssl.truststore.type":     {encrypting, trustFlags, storeType},
		prefix + "ssl.keystore.type":       {encrypting, keyFlags, storeType},
		prefix + "ssl.truststore.password": {encrypting, "tls-ca tls-ca-password", secret(&s.TrustPassword)},
		prefix + "ssl.keystore.password":   {encrypting, keyFlags, secret(&s.StorePassword)},
		prefix + "ssl.key.password":        {encrypting, "tls-cert tls-key-password", secret(&s.KeyPassword)},
	}
	add := func(store *Store, flags string, names ...string) {
		for _, name := range names {
			table[prefix+"ssl."+name] = property{encrypting, flags, func(value string) error {
				if value == "" || value == "probe" && dialect != Java { // librdkafka's word for the system's
					return nil
				}
				if store.Value != "" {
					return cannot("%s is set too; remove one of them", store.Origin)
				}
				*store = Store{Origin: prefix + "ssl." + name, Value: Secret(value)}
				return nil
			}}
		}
	}
	add(&s.Authorities, trustFlags, "truststore.location", "truststore.certificates", "ca.location", "ca.pem")
	add(&s.Certificate, keyFlags,
		"keystore.location", "keystore.certificate.chain", "certificate.location", "certificate.pem")
	add(&s.Key, "tls-cert tls-key", "keystore.key", "key.location", "key.pem")
	return table
}

// moduleMechanisms holds what each login module implies. sasl.mechanism sorts later, and so has the last word.
var moduleMechanisms = map[string]string{
	"PlainLoginModule": Plain, "ScramLoginModule": ScramSHA512,
	"Krb5LoginModule": "GSSAPI", "OAuthBearerLoginModule": "OAUTHBEARER", "IAMLoginModule": "AWS_MSK_IAM",
}

func (s *Security) setLogin(config string) error {
	if config == "" {
		return nil
	}
	// This comes before parsing, because the options of such modules are the least of the user's troubles.
	module := strings.Fields(config)[0]
	implied, known := moduleMechanisms[module[strings.LastIndex(module, ".")+1:]]
	if _, err := ParseMechanism(implied); known && err != nil {
		return err
	}
	entry, err := jaas.Parse(config)
	if err != nil {
		return err
	}
	if !known {
		return errors.New("its login module is not supported; use " +
			"org.apache.kafka.common.security.scram.ScramLoginModule or " +
			"org.apache.kafka.common.security.plain.PlainLoginModule")
	}
	s.Mechanism = implied
	s.User = entry.Options["username"]
	s.Password = Secret(entry.Options["password"])
	s.token = strings.EqualFold(entry.Options["tokenauth"], "true")
	return nil
}

var (
	propertyName = lazy.Regexp(`^[a-z][a-z0-9]*(\.[a-z0-9_-]+)+$`)
	secretInside = lazy.Regexp(`(?i)(password|secret|user\.info)\s*[=:]|PRIVATE KEY`)
	holdsSecret  = lazy.Regexp(
		`(password|\.(jaas\.config|keystore\.key|certificate\.chain|pem|user\.info|token))$`)
	placeholder = lazy.Regexp(`\$\{\w+:[^}]*\}`)
)

// undottedNames are the properties that propertyName does not match.
var undottedNames = []string{"acks", "retries", "partitioner", "debug", "log_level"}

var errProvider = errors.New("it refers to a config provider, which is not supported; " +
	"write the value itself, or give a password in PARTITA_SASL_PASSWORD")

// checkLines finds lines that were joined or split by mistake.
// Either can move a secret to where an error would quote it.
func checkLines(entries map[string]entry, known map[string]property) error {
	hasLogin := entries["sasl.jaas.config"].value != ""
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		switch e := entries[name]; {
		case hasLogin && (name == "username" || name == "password" || name == "required"):
			return errors.New("sasl.jaas.config breaks off at a line's end; " +
				"end each of its lines but the last with a backslash, with no space after that")
		case known[name].set != nil && secretInside().MatchString(e.value) && !holdsSecret().MatchString(name):
			return fmt.Errorf(
				"%s runs on into another property; put each on a line of its own, with no backslash at its end", e.name)
		}
	}
	return nil
}

// showable names unknown properties. Those that may be stray lines of a secret it only counts.
func showable(entries []entry) (shown []string) {
	for _, e := range entries {
		if e.value != "" && (propertyName().MatchString(e.name) || slices.Contains(undottedNames, e.name)) {
			shown = append(shown, e.name)
		}
	}
	switch others := len(entries) - len(shown); others {
	case 0:
		return shown
	case 1:
		return append(shown, "1 line that is empty or no property")
	default:
		return append(shown, fmt.Sprintf("%d lines that are empty or no properties", others))
	}
}

var tlsScheme = lazy.Regexp(`(?i)(^|[\s,_])SSL://`)

// NamesTLS reports whether a list of brokers has an entry such as SASL_SSL://host:port, which must
// never be contacted in the clear.
func NamesTLS(list string) bool { return tlsScheme().MatchString(list) }
