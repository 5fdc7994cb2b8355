package config

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/config/jaas"
)

// Security is the broker settings about logins and ACLs that hold for every listener.
type Security struct {
	LoginTimeout     time.Duration // connections.max.login.ms
	FailedLoginDelay time.Duration // connection.failed.authentication.delay.ms

	BootstrapUser         string // sasl.bootstrap.user
	BootstrapPassword     string // sasl.bootstrap.password
	BootstrapPasswordFile string // sasl.bootstrap.password.file

	ACL ACL
}

// TLS is how one listener encrypts.
type TLS struct {
	Chain, Key, Trusted    PEM
	ClientAuth             tls.ClientAuthType
	ClientAuthPassedOver   bool // ssl.client.auth asks for certificates, but not with this SASL_SSL listener's prefix
	MinVersion, MaxVersion uint16
	CipherSuites           []uint16 // for TLS 1.2; nil is Go's choice
	SubjectRules           Assignment
}

// PEM is a file, or else the text itself, or else nothing.
type PEM struct{ Setting, Path, Text string }

// SASL is how the clients of one listener log in.
type SASL struct {
	Mechanisms []string
	Lifetimes  map[string]time.Duration // of a login, by mechanism; 0 is no limit
	PlainUsers map[string]string        // the passwords in the listener's JAAS line, by user
}

// listenerView finds the settings of one listener.
type listenerView struct {
	assigned
	name string
}

func (v listenerView) prefix() string { return listenerPrefix + strings.ToLower(v.name) + "." }

// own returns the listener's assignment of a setting, or else the broker's.
func (v listenerView) own(name string) Assignment {
	if a, ok := v.assigned[v.prefix()+name]; ok {
		return a
	}
	return v.get(name)
}

// pem returns an input that may be given as a file or as text.
// Either form with the listener's prefix beats both without.
func (v listenerView) pem(fileName, textName string) (PEM, error) {
	for _, prefix := range []string{v.prefix(), ""} {
		switch file, text := v.assigned[prefix+fileName], v.assigned[prefix+textName]; {
		case file.Value != "" && text.Value != "":
			return PEM{}, file.errorf("%s and %s are both set; keep one of them", file.Name, text.Name)
		case file.Value != "":
			return PEM{Setting: file.Name, Path: file.Value}, nil
		case text.Value != "":
			return PEM{Setting: text.Name, Text: text.Value}, nil
		}
	}
	return PEM{}, nil
}

func (v listenerView) secure(protocol string) (l Listener, err error) {
	l.Name = v.name
	if strings.HasPrefix(protocol, "SASL_") {
		l.SASL, err = v.sasl()
	}
	if l.SASL != nil && slices.Contains(l.SASL.Mechanisms, "PLAIN") {
		l.SASL.PlainUsers, err = v.plainUsers()
	}
	if err == nil && strings.HasSuffix(protocol, "SSL") {
		l.TLS, err = v.tls(l.SASL != nil)
	}
	if err == nil && protocol != plaintext {
		err = v.checkPlugins()
	}
	if err == nil && l.TLS != nil {
		err = v.checkProviders()
	}
	return l, err
}

func (v listenerView) tls(withLogin bool) (*TLS, error) {
	t := &TLS{SubjectRules: v.own(subjectRulesName)}
	if err := v.files(t); err != nil {
		return nil, err
	}
	clientAuth := v.own(clientAuthName)
	t.ClientAuth = clientAuths[strings.ToLower(clientAuth.Value)]
	if withLogin && clientAuth.Name == clientAuthName { // as in Kafka (KIP-684)
		t.ClientAuth, t.ClientAuthPassedOver = tls.NoClientCert, t.ClientAuth != tls.NoClientCert
	}
	if t.ClientAuth != tls.NoClientCert && t.Trusted == (PEM{}) {
		return nil, clientAuth.errorf("%s is %s, but no authority vouches for clients; name its PEM file in %s",
			clientAuth.Name, clientAuth.Value, trustStoreName)
	}
	return t, t.restrict(v.own(tlsVersionsName), v.own(cipherSuitesName))
}

func (v listenerView) files(t *TLS) (err error) {
	t.Chain, err = v.pem(keyStoreName, chainTextName)
	if err != nil {
		return err
	}
	if t.Chain == (PEM{}) {
		return v.get(listenersName).errorf("the listener %s uses TLS, but has no certificate; name its PEM file in %s",
			v.name, keyStoreName)
	}
	t.Key, err = v.pem(keyFileName, keyTextName)
	if err != nil {
		return err
	}
	if strings.HasPrefix(t.Chain.Setting, listenerPrefix) && !strings.HasPrefix(t.Key.Setting, listenerPrefix) {
		t.Key = PEM{} // the broker's key belongs to the broker's certificate
	}
	t.Trusted, err = v.pem(trustStoreName, trustTextName)
	return err
}

var clientAuths = map[string]tls.ClientAuthType{
	"none": tls.NoClientCert, "requested": tls.VerifyClientCertIfGiven, "required": tls.RequireAndVerifyClientCert,
}

// restrict keeps the versions and suites that are both named and served. Lists from Java may name more.
func (t *TLS) restrict(versions, suites Assignment) error {
	named := filledItems(strings.ToUpper(versions.Value))
	older := slices.Contains(named, "TLSV1.2") || len(named) == 0
	newer := slices.Contains(named, "TLSV1.3") || len(named) == 0
	if !older && !newer {
		return versions.errorf("%s cannot be %s: it must have TLSv1.2 or TLSv1.3", versions.Name, quote(versions.Value))
	}
	named = filledItems(strings.ToUpper(suites.Value))
	if len(named) > 0 {
		namesNewer := false
		for _, suite := range tls.CipherSuites() {
			switch {
			case !slices.Contains(named, suite.Name):
			case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
				namesNewer = true
			default:
				t.CipherSuites = append(t.CipherSuites, suite.ID)
			}
		}
		older, newer = older && len(t.CipherSuites) > 0, newer && namesNewer
		if !older && !newer {
			return suites.errorf(
				"%s has no suite that is served with %s; remove the setting, or add one such as TLS_AES_256_GCM_SHA384",
				suites.Name, versions.Value)
		}
	}
	t.MinVersion, t.MaxVersion = tls.VersionTLS13, tls.VersionTLS12
	if older {
		t.MinVersion = tls.VersionTLS12
	}
	if newer {
		t.MaxVersion = tls.VersionTLS13
	}
	return nil
}

var (
	servedMechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	lackedMechanisms = map[string]string{"GSSAPI": "Kerberos", "OAUTHBEARER": "OAuth", "AWS_MSK_IAM": "AWS IAM"}
)

// DescribeMechanism names a SASL mechanism in a message, with its everyday name if it has one.
func DescribeMechanism(name string) string {
	if everyday := lackedMechanisms[name]; everyday != "" {
		return fmt.Sprintf("%s (%s)", name, everyday)
	}
	return quote(name)
}

func (v listenerView) sasl() (*SASL, error) {
	a := v.own(mechanismsName)
	s := &SASL{Mechanisms: filledItems(strings.ToUpper(a.Value)), Lifetimes: map[string]time.Duration{}}
	if len(s.Mechanisms) == 0 {
		return nil, a.errorf("%s is empty, so nobody could log in; name any of %s",
			a.Name, strings.Join(servedMechanisms, ", "))
	}
	for _, mechanism := range s.Mechanisms {
		if !slices.Contains(servedMechanisms, mechanism) {
			return nil, a.errorf("%s has %s, which Partita does not serve; use any of %s",
				a.Name, DescribeMechanism(mechanism), strings.Join(servedMechanisms, ", "))
		}
		lifetime, ok := v.assigned[v.prefix()+strings.ToLower(mechanism)+"."+reauthName]
		if !ok {
			lifetime = v.own(reauthName)
		}
		s.Lifetimes[mechanism] = value{text: lifetime.Value}.duration(time.Millisecond)
	}
	return s, nil
}

// plainUsers reads the listener's JAAS line. As in Kafka, one without both prefixes does not count.
func (v listenerView) plainUsers() (map[string]string, error) {
	a := v.assigned[v.prefix()+plainUsersName]
	if strings.TrimSpace(a.Value) == "" {
		return nil, nil
	}
	users, err := jaas.PlainUsers(a.Value)
	if err != nil {
		return nil, a.errorf("%s: %w", a.Name, err)
	}
	return users, nil
}

// checkProviders refuses Java code that would have done a listener's cryptography, or judged its clients' certificates.
func (v listenerView) checkProviders() error {
	for _, choice := range []struct {
		name    string
		builtIn []string
	}{
		{"security.providers", nil},
		{"ssl.provider", []string{"SUNJSSE"}},
		{"ssl.trustmanager.algorithm", []string{"PKIX", "SUNPKIX", "SUNX509", "X509", "X.509", "IBMX509"}},
	} {
		if a := v.own(choice.name); a.Value != "" && !slices.Contains(choice.builtIn, strings.ToUpper(a.Value)) {
			return a.errorf("%s names a plug-in, which Partita does not run; remove it to use Go's TLS", a.Name)
		}
	}
	return nil
}

// checkPlugins refuses Java code that would have decided who a listener's clients are.
func (v listenerView) checkPlugins() error {
	const callback = "sasl.server.callback.handler.class"
	names := []string{"ssl.engine.factory.class", callback}
	for _, mechanism := range servedMechanisms {
		names = append(names, strings.ToLower(mechanism)+"."+callback)
	}
	for _, name := range names {
		a, _ := v.first(v.prefix()+name, name)
		if isPlugin(a.Value) {
			return a.errorf("%s names a plug-in, which Partita does not run; "+
				"remove it, and see docs/guide/security.md for how clients are identified", a.Name)
		}
	}
	return nil
}

// checkBootstrap leaves it to the node to miss a password, which is needed only the first time.
func checkBootstrap(set assigned) error {
	text, file := set[bootstrapPasswordName], set[bootstrapFileName]
	switch given, _ := set.first(bootstrapPasswordName, bootstrapFileName); {
	case text.Origin == "--set":
		return text.errorf("%s would show in the list of processes; use %s or the variable %s",
			text.Name, bootstrapFileName, variableFor(text.Name))
	case text.Value != "" && file.Value != "":
		return file.errorf("%s and %s are both set; keep one of them", file.Name, text.Name)
	case given.Value != "" && set[bootstrapUserName].Value == "":
		return given.errorf("%s is set, but not whose password it is; set %s", given.Name, bootstrapUserName)
	default:
		return nil
	}
}
