package schema

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/partita-log/partita/internal/config"
)

// Options says where a registry is, and how to log in.
type Options struct {
	URL            string // commas separate its servers; each may hold user:password@
	User, Password string
	Token          string      // a bearer token, in place of a user
	TLS            *tls.Config // nil trusts the system's authorities
	Unnamed        bool        // errors do not tell where the registry is
}

// New makes no request. Without a URL it returns nil, which is a Registry that gives ids alone.
func New(options Options) (*Registry, error) {
	if strings.TrimSpace(options.URL) == "" {
		return nil, nil
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: options.TLS, IdleConnTimeout: failureMemory,
	}
	return newRegistry(options, transport)
}

// FromSettings returns the console's registry. Its errors are for visitors.
func FromSettings(settings config.SchemaRegistry) (*Registry, error) {
	secure, err := ReadTLS(settings.AuthoritiesFile, settings.CertificateFile, settings.KeyFile)
	if err != nil {
		return nil, err
	}
	return New(Options{
		URL: settings.URL, User: settings.User, Password: settings.Password, Token: settings.Token, TLS: secure,
		Unnamed: true,
	})
}

// ReadTLS reads PEM files, of which any may be left out. The certificate's file may hold its key too.
func ReadTLS(authoritiesFile, certificateFile, keyFile string) (*tls.Config, error) {
	if strings.Contains(authoritiesFile+certificateFile+keyFile, "-----BEGIN") { // an error would quote it
		return nil, errors.New("the schema registry's certificates and key must be files' names, not PEM itself")
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if authoritiesFile != "" {
		data, err := os.ReadFile(authoritiesFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the schema registry's authorities: %w", err)
		}
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("%q holds no certificate; give the schema registry's authorities as PEM",
				authoritiesFile)
		}
	}
	if certificateFile != "" || keyFile != "" {
		identity, err := tls.LoadX509KeyPair(cmp.Or(certificateFile, keyFile), cmp.Or(keyFile, certificateFile))
		if err != nil {
			return nil, fmt.Errorf("cannot read the certificate and key for the schema registry as PEM: %w", err)
		}
		secure.Certificates = []tls.Certificate{identity}
	}
	return secure, nil
}

// server is one of a registry's addresses.
type server struct {
	address string // holds no login, so it may be shown
	login   func(*http.Request)
	unnamed bool
}

// errAddress quotes nothing, since an address may hold a password.
var errAddress = errors.New("the schema registry's address must look like https://registry.example.com:8081; " +
	"a password in it needs its special characters percent-encoded")

func (o Options) servers() (servers []server, err error) {
	switch {
	case o.Token != "" && o.User != "":
		return nil, errors.New("the schema registry has both a user and a token; keep one of them")
	case o.Password != "" && o.User == "":
		return nil, errors.New("the schema registry has a password but no user; give the user too")
	}
	for item := range strings.SplitSeq(strings.TrimRight(o.URL, ", "), ",") {
		address, err := url.Parse(strings.TrimSpace(item))
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return nil, errAddress
		}
		login := o.login(address.User)
		address.User = nil
		if strings.ContainsAny(address.String(), "@?#") { // a password with a slash, or a token in a query
			return nil, errAddress
		}
		servers = append(servers, server{
			address: strings.TrimRight(address.String(), "/"), login: login, unnamed: o.Unnamed,
		})
	}
	return servers, nil
}

func (o Options) login(inAddress *url.Userinfo) func(*http.Request) {
	return func(request *http.Request) {
		switch {
		case o.Token != "":
			request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(o.Token))
		case o.User != "":
			request.SetBasicAuth(o.User, o.Password)
		case inAddress != nil:
			password, _ := inAddress.Password()
			request.SetBasicAuth(inAddress.Username(), password)
		}
	}
}
