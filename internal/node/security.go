package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/server/api"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/certs"
	"github.com/partita-log/partita/internal/server/network"
)

// How an error names a listener for clients, and the flag that sets it.
const clientsPurpose, clientsFlag = "Kafka clients", "--listen"

// clientPorts is the listeners for Kafka clients, in the order of the settings.
type clientPorts struct {
	listeners []network.Listener
	logins    map[string]api.Listener
	endpoints metadata.Endpoints
	gates     []*gate
}

func (n *Node) listenForClients() error {
	settings := n.settings.Load()
	n.clients.logins = map[string]api.Listener{}
	for _, l := range settings.Listeners {
		listener, logins, err := n.secure(l)
		if err != nil {
			return err
		}
		if l.Name == n.options.OwnListener {
			logins.Principal = owner
		}
		listener.Listener, err = n.bind(l.Listen, clientsPurpose, clientsFlag)
		if err != nil {
			return err
		}
		host, port, err := advertised(l.Advertise, l.Listen, listener.Addr())
		if err != nil {
			return err
		}
		if risk := exposure(l, listener.Addr()); risk != "" {
			n.logger.Warn(risk+"; docs/guide/security.md tells how to secure it", "listener", l.Name,
				"address", listener.Addr().String())
		}
		if settings.ClusterListen != "" { // a lone node waits for nobody, and its clients have nowhere else to go
			listener.Listener = n.gated(listener.Listener, l.Listen)
		}
		n.clients.listeners, n.clients.logins[l.Name] = append(n.clients.listeners, listener), logins
		n.clients.endpoints = append(n.clients.endpoints, metadata.Endpoint{Listener: l.Name, Host: host, Port: port})
	}
	return nil
}

// exposure says what a listener leaves open to other machines, if anything.
func exposure(l config.Listener, bound net.Addr) string {
	tcp, ok := bound.(*net.TCPAddr)
	switch {
	case !ok || tcp.IP.IsLoopback():
		return ""
	case l.SASL == nil && (l.TLS == nil || l.TLS.ClientAuth != tls.RequireAndVerifyClientCert):
		return "a listener lets in anyone who can reach it"
	case l.TLS == nil:
		return "a listener sends logins and records unencrypted"
	default:
		return ""
	}
}

// secure loads what a listener needs to encrypt, and to tell who its clients are.
func (n *Node) secure(l config.Listener) (network.Listener, api.Listener, error) {
	listener := network.Listener{Name: l.Name}
	logins := api.Listener{SASL: l.SASL}
	t := l.TLS
	if t == nil {
		return listener, logins, nil
	}
	if t.ClientAuthPassedOver {
		n.logger.Warn("ssl.client.auth does not apply to a SASL_SSL listener; " +
			"to ask its clients for certificates, set listener.name." + strings.ToLower(l.Name) + ".ssl.client.auth")
	}
	source := certs.Source{Chain: certs.PEM(t.Chain), Key: certs.PEM(t.Key)}
	if t.ClientAuth != tls.NoClientCert {
		source.Trusted = certs.PEM(t.Trusted)
	}
	store, err := certs.Open(source, n.logger.With("listener", l.Name))
	if err != nil {
		return listener, logins, err
	}
	logins.Subjects, err = auth.ParseSubjectRules(t.SubjectRules.Value)
	if err != nil {
		return listener, logins, fmt.Errorf("%s: %w", t.SubjectRules.Name, err)
	}
	listener.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		material := store.Current()
		return &tls.Config{
			Certificates: []tls.Certificate{material.Certificate}, ClientCAs: material.Trusted,
			ClientAuth: t.ClientAuth,
			MinVersion: t.MinVersion, MaxVersion: t.MaxVersion, CipherSuites: t.CipherSuites,
			SessionTicketsDisabled: true, // so every connection is checked against the files as they are now
		}, nil
	}}
	return listener, logins, nil
}

// bootstrapUser creates the first user before any client is served.
func (n *Node) bootstrapUser(ctx context.Context) error {
	settings := n.settings.Load()
	if name := settings.Security.BootstrapUser; name != "" {
		err := n.controller.BootstrapUser(ctx, name, func() ([]auth.Credential, error) {
			password, err := bootstrapPassword(settings.Security)
			if err != nil {
				return nil, err
			}
			return auth.CredentialsFor(password)
		})
		if err != nil {
			return fmt.Errorf("cannot create the user %.255q of sasl.bootstrap.user: %w", name, err)
		}
	}
	for _, l := range settings.Listeners {
		if l.SASL != nil && len(l.SASL.PlainUsers) == 0 && n.quorum.Image().Users().Len() == 0 {
			n.logger.Warn("nobody can log in, because there are no users; "+
				"set sasl.bootstrap.user and sasl.bootstrap.password.file", "listener", l.Name)
		}
	}
	return nil
}

const maxPasswordBytes = 4 << 10

func bootstrapPassword(settings config.Security) (string, error) {
	password := settings.BootstrapPassword
	if path := settings.BootstrapPasswordFile; path != "" {
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("sasl.bootstrap.password.file: %w", err)
		}
		defer file.Close()
		content, err := io.ReadAll(io.LimitReader(config.Decoded(file), 2*maxPasswordBytes))
		if err != nil {
			return "", fmt.Errorf("sasl.bootstrap.password.file: %w", err)
		}
		password = string(content)
	}
	password = strings.Trim(password, "\r\n")
	switch {
	case password == "":
		return "", errors.New("it has no password; put one in the file that sasl.bootstrap.password.file names")
	case len(password) > maxPasswordBytes || strings.ContainsAny(password, "\r\n\x00"):
		return "", fmt.Errorf("its password must be one line of at most %d bytes, with nothing else in the file",
			maxPasswordBytes)
	default:
		return password, nil
	}
}

// ListenerAddr returns the address that a listener for clients is bound to, or "" if there is none of that name.
func (n *Node) ListenerAddr(name string) string {
	for _, l := range n.clients.listeners {
		if l.Name == name {
			return l.Addr().String()
		}
	}
	return ""
}
