package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/config/jaas"
)

// setters also knows librdkafka's names, which hosted services hand out in files of the same form.
func (s *Security) setters() map[string]setter {
	secret := func(into *Secret) setter { return text(func(value string) { *into = Secret(value) }) }
	mechanism := func(name string) (err error) {
		if name != "" {
			s.Mechanism, err = ParseMechanism(name)
		}
		return err
	}
	storeType := func(kind string) error {
		if slices.Contains([]string{"", "PEM", "PKCS12", "JKS"}, strings.ToUpper(kind)) {
			return nil // the content tells which
		}
		return fmt.Errorf("%q is not supported; convert the store to PKCS12, JKS or PEM", kind)
	}
	setters := map[string]setter{
		"security.protocol": func(protocol string) error {
			return choice(func(protocol string) {
				s.TLS, s.SASL = s.TLS || strings.HasSuffix(protocol, "ssl"), strings.HasPrefix(protocol, "sasl")
			}, "plaintext", "ssl", "sasl_plaintext", "sasl_ssl")(cmp.Or(protocol, "plaintext"))
		},
		"sasl.mechanism":          mechanism,
		"sasl.mechanisms":         mechanism,
		"sasl.jaas.config":        s.setLogin,
		"sasl.username":           text(func(user string) { s.User = user }),
		"sasl.password":           secret(&s.Password),
		"ssl.truststore.type":     storeType,
		"ssl.keystore.type":       storeType,
		"ssl.truststore.password": secret(&s.TrustPassword),
		"ssl.keystore.password":   secret(&s.StorePassword),
		"ssl.key.password":        secret(&s.KeyPassword),
		"ssl.endpoint.identification.algorithm": func(algorithm string) error {
			s.AnyHost = algorithm == "" || strings.EqualFold(algorithm, "none")
			if s.AnyHost || strings.EqualFold(algorithm, "https") {
				return nil
			}
			return fmt.Errorf("%q is not https; to accept any host name, leave nothing after the equals sign",
				algorithm)
		},
	}
	for store, names := range map[*Store][]string{
		&s.Authorities: {"ssl.truststore.location", "ssl.truststore.certificates", "ssl.ca.location"},
		&s.Certificate: {"ssl.keystore.location", "ssl.keystore.certificate.chain", "ssl.certificate.location"},
		&s.Key:         {"ssl.keystore.key", "ssl.key.location"},
	} {
		for _, name := range names {
			setters[name] = func(value string) error {
				if value == "" {
					return nil
				}
				if store.Value != "" {
					return fmt.Errorf("%s is set too; remove one of them", store.Origin)
				}
				*store = Store{Origin: name, Value: Secret(value)}
				return nil
			}
		}
	}
	return setters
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
	propertyName = regexp.MustCompile(`^[a-z][a-z0-9]*(\.[a-z0-9_-]+)+$`)
	secretInside = regexp.MustCompile(`(?i)(password|secret|user\.info)\s*[=:]|PRIVATE KEY`)
	holdsSecret  = regexp.MustCompile(`(password|\.jaas\.config|\.keystore\.key|\.keystore\.certificate\.chain)$`)
	placeholder  = regexp.MustCompile(`\$\{\w+:[^}]*\}`)
)

// checkLines finds lines that were joined or split by mistake.
// Either can move a secret to where an error would quote it.
func checkLines(values map[string]string, known map[string]setter) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case values["sasl.jaas.config"] != "" && (name == "username" || name == "password" || name == "required"):
			return errors.New("sasl.jaas.config breaks off at a line's end; " +
				"end each of its lines but the last with a backslash, with no space after that")
		case known[name] == nil:
		case secretInside.MatchString(values[name]) && !holdsSecret.MatchString(name):
			return fmt.Errorf(
				"%s runs on into another property; put each on a line of its own, with no backslash at its end", name)
		case values["config.providers"] != "" && placeholder.MatchString(values[name]):
			return fmt.Errorf("%s refers to a config provider, which is not supported; "+
				"write the value itself, or give a password in PARTITA_SASL_PASSWORD", name)
		}
	}
	return nil
}

// showable drops from a list of unknown properties those that may be stray lines of a secret, and counts them instead.
func showable(names []string, values map[string]string) []string {
	shown := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return values[name] == "" || !propertyName.MatchString(name) && name != "retries"
	})
	switch others := len(names) - len(shown); others {
	case 0:
		return shown
	case 1:
		return append(shown, "1 line that is empty or no property")
	default:
		return append(shown, fmt.Sprintf("%d lines that are empty or no properties", others))
	}
}

var tlsScheme = regexp.MustCompile(`(?i)(^|[\s,_])SSL://`)

// NamesTLS reports whether a list of brokers has an entry such as SASL_SSL://host:port, which must
// never be contacted in the clear.
func NamesTLS(list string) bool { return tlsScheme.MatchString(list) }
