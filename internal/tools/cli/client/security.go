package client

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

// The SASL mechanisms that commands can log in with.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
)

// Secret is text that prints as a placeholder.
type Secret string

// Format implements fmt.Formatter.
func (Secret) Format(state fmt.State, _ rune) { fmt.Fprint(state, "[hidden]") }

// Security says how connections are encrypted, and who logs in on them.
type Security struct {
	TLS              bool
	Authorities      Store // the system's, if empty
	Certificate, Key Store // the key may be in the certificate's store
	StorePassword    Secret
	KeyPassword      Secret
	TrustPassword    Secret
	AnyHost          bool // accept a trusted certificate whatever host it names
	AnyCertificate   bool // trusted or not

	SASL      bool
	Mechanism string // ScramSHA512, if empty
	User      string
	Password  Secret
	token     bool // User and Password are a delegation token's
}

// credentials is a Security with its files read.
type credentials struct {
	tls            *tls.Config // nil for plaintext
	anyHost        bool
	anyCertificate bool
	mechanism      sasl.Mechanism // nil for no login
	user           string
}

func (s Security) load() (c credentials, err error) {
	c.anyHost, c.anyCertificate, c.user = s.AnyHost, s.AnyCertificate, s.User
	if s.SASL {
		c.mechanism, err = s.mechanism()
		if err != nil {
			return c, render.Invalid("%w", err)
		}
	}
	if s.TLS {
		c.tls, err = s.tlsConfig()
		if err != nil {
			return c, render.Invalid("%w", err)
		}
	}
	return c, nil
}

const supported = "use " + ScramSHA512 + ", " + ScramSHA256 + " or " + Plain

// lacking names the mechanisms that Kafka's clients have and these commands do not.
var lacking = map[string]string{"GSSAPI": "Kerberos", "OAUTHBEARER": "OAuth", "AWS_MSK_IAM": "AWS IAM"}

// ParseMechanism returns a SASL mechanism's proper name.
func ParseMechanism(name string) (string, error) {
	proper := strings.ToUpper(name)
	if proper == Plain || proper == ScramSHA256 || proper == ScramSHA512 {
		return proper, nil
	}
	if kind, known := lacking[proper]; known {
		return "", fmt.Errorf("%s (%s) is not supported; %s", kind, proper, supported)
	}
	return "", fmt.Errorf("%q is not a SASL mechanism; %s", name, supported)
}

func (s Security) mechanism() (sasl.Mechanism, error) {
	name, err := ParseMechanism(cmp.Or(s.Mechanism, ScramSHA512))
	login := scram.Auth{User: s.User, Pass: string(s.Password), IsToken: s.token}
	switch {
	case err != nil:
		return nil, err
	case s.User == "":
		return nil, fmt.Errorf("SASL needs a user; give %s", userSources)
	case s.Password == "":
		return nil, fmt.Errorf("the password of user %q is missing; give %s", s.User, passwordSources)
	case name == Plain:
		return plain.Auth{User: login.User, Pass: login.Pass}.AsMechanism(), nil
	case name == ScramSHA256:
		return login.AsSha256Mechanism(), nil
	default:
		return login.AsSha512Mechanism(), nil
	}
}

// Where the user can say each thing, for remedies.
const (
	userSources        = "--sasl-user, or sasl.jaas.config in a properties file"
	passwordSources    = "--sasl-password-file or PARTITA_SASL_PASSWORD, or sasl.jaas.config in a properties file"
	authoritySources   = "--tls-ca, or ssl.truststore.location in a properties file"
	certificateSources = "--tls-cert and --tls-key, or ssl.keystore.location in a properties file"
)
