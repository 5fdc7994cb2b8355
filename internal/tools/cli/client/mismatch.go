package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/admin"
)

// diagnosisTimeout bounds the second look at a broker that hung up.
const diagnosisTimeout = 3 * time.Second

// mismatch is a failure to connect that only other security settings can cure.
type mismatch struct{ cause, remedy string }

func (m *mismatch) Error() string { return m.cause + "; " + m.remedy }

// probe finds out whether an address serves this client.
func (c credentials) probe(ctx context.Context, address string) error {
	d, err := c.open(ctx, address)
	if err == nil {
		defer d.close()
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{} // none, where nil is all
		_, err = d.Request(ctx, request)
	}
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if notTLS || isHangUp(err) || errors.Is(err, admin.ErrNotKafka) {
		if found := c.diagnose(ctx, address); found != nil {
			return found
		}
	}
	return err
}

// diagnose tries a listener that gave no reason in the other ways that it might
// want. These connections carry no user name or password.
func (c credentials) diagnose(ctx context.Context, address string) *mismatch {
	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	if d, err := c.reach(ctx, address); err == nil {
		defer d.close()
		if c.mechanism != nil {
			return nil
		}
		if offered, err := d.handshake(ctx, Plain); err == nil || errors.Is(err, kerr.UnsupportedSaslMechanism) {
			return loginMissing(offered)
		}
		return nil
	}
	if c.tls != nil {
		if d, err := (credentials{}).reach(ctx, address); err == nil {
			d.close()
			return &mismatch{
				"it does not use TLS", "name its TLS port, or leave out the --tls flags and SSL in security.protocol",
			}
		}
		return nil
	}
	// Trusts nobody, so it always fails.
	_, err := credentials{tls: &tls.Config{RootCAs: x509.NewCertPool()}}.dial(ctx, address)
	if _, shownCertificate := errors.AsType[*tls.CertificateVerificationError](err); shownCertificate {
		return &mismatch{
			"it expects TLS",
			"give --tls or --tls-ca, or set security.protocol to SSL or SASL_SSL in a properties file",
		}
	}
	return nil
}

func loginMissing(offered []string) *mismatch {
	if found := noneUsable(offered); found != nil {
		return found
	}
	return &mismatch{
		cause: "it expects a SASL login with " + strings.Join(offered, " or "),
		remedy: "give --sasl-user, or sasl.jaas.config and a security.protocol that starts with SASL in a " +
			"properties file",
	}
}

func mechanismMismatch(tried string, offered []string) *mismatch {
	if found := noneUsable(offered); found != nil {
		return found
	}
	return &mismatch{
		"it offers " + strings.Join(offered, " and ") + ", but not " + tried,
		"choose with --sasl-mechanism or sasl.mechanism",
	}
}

// noneUsable is nil if a listener offers a mechanism that commands have.
func noneUsable(offered []string) *mismatch {
	names := slices.Clone(offered)
	for i, name := range offered {
		if _, err := ParseMechanism(name); err == nil {
			return nil
		}
		if kind, known := lacking[name]; known {
			names[i] = kind + " (" + name + ")"
		}
	}
	return &mismatch{
		"it offers only SASL mechanisms that are not supported: " + strings.Join(names, ", "),
		"name a listener that offers SCRAM or PLAIN",
	}
}

// mismatchIn words an error that came from TLS or SASL. It is nil for any other.
func (c credentials) mismatchIn(err error) *mismatch {
	if found, ok := errors.AsType[*mismatch](err); ok {
		return found
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrustedBroker(untrusted.UnverifiedCertificates[0], untrusted.Err)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "remote error" {
		return c.alerted(strings.TrimPrefix(network.Err.Error(), "tls: "))
	}
	switch {
	case c.mechanism == nil:
		return nil
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return &mismatch{
			cause:  fmt.Sprintf("it refused the login of user %q with %s", c.user, c.mechanism.Name()),
			remedy: "check the name and the password, and that the user has one for this mechanism",
		}
	case errors.Is(err, kerr.IllegalSaslState):
		return &mismatch{
			"it takes no SASL login", "name its SASL port, or leave out the --sasl flags and SASL in security.protocol",
		}
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return &mismatch{
			"it does not offer " + c.mechanism.Name(), "choose another with --sasl-mechanism or sasl.mechanism",
		}
	default:
		return nil
	}
}

func untrustedBroker(leaf *x509.Certificate, err error) *mismatch {
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		names := slices.Clone(wrong.Certificate.DNSNames)
		for _, ip := range leaf.IPAddresses {
			names = append(names, ip.String())
		}
		if len(names) == 0 {
			return &mismatch{
				"its certificate names no host",
				"give the broker one with a subject alternative name for " + wrong.Host,
			}
		}
		return &mismatch{
			cause:  "its certificate is for " + strings.Join(names, ", ") + ", not for " + wrong.Host,
			remedy: "reach and advertise the broker by such a name, or add this one to its certificate",
		}
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		from := invalid.Cert.NotBefore.UTC().Format(time.RFC3339)
		until := invalid.Cert.NotAfter.UTC().Format(time.RFC3339)
		return &mismatch{
			fmt.Sprintf("the certificate of %q is valid only from %s to %s", invalid.Cert.Subject, from, until),
			"renew it, or set this machine's clock",
		}
	}
	_, noRoots := errors.AsType[x509.SystemRootsError](err)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown || noRoots {
		return &mismatch{
			fmt.Sprintf("its certificate is signed by %q, which is not trusted", leaf.Issuer),
			"give that authority's certificate with " + authoritySources,
		}
	}
	return &mismatch{
		"its certificate is not valid: " + strings.TrimPrefix(err.Error(), "x509: "), "give the broker another",
	}
}

// alerted words a TLS alert. A broker that misses a certificate may send "handshake failure" for it.
func (c credentials) alerted(alert string) *mismatch {
	switch {
	case alert == "internal error":
		return nil // as a stopping broker may say
	case !strings.Contains(alert, "certificate") && alert != "handshake failure":
		return &mismatch{"it ended the TLS handshake: " + alert, "see the broker's log; commands need TLS 1.2 or later"}
	case len(c.tls.Certificates) == 0:
		return &mismatch{"it wants a client certificate: " + alert, "give " + certificateSources}
	default:
		leaf := c.tls.Certificates[0].Leaf
		return &mismatch{
			cause: fmt.Sprintf("it did not accept the client certificate of %q, signed by %q: %s",
				leaf.Subject, leaf.Issuer, alert),
			remedy: "use one that is valid now, from an authority that the broker trusts",
		}
	}
}
