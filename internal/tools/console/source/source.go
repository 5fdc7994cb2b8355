// Package source reads what the console shows, as a Kafka client in the visitor's name.
package source

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/console/relay"
)

const (
	clientID = ext.ConsoleClientID
	// requestTimeout leaves a page time to show the rest when one node does not answer.
	requestTimeout = 4 * time.Second
	// maxReplyBytes has room for the metadata of a million partitions.
	maxReplyBytes = 64 << 20
)

// Source is the cluster as one visitor sees it, for the length of one page.
type Source struct {
	relay   *relay.Relay
	visitor relay.Visitor
	client  *kgo.Client
	roll    Roll
}

// Open connects to nothing yet. The caller closes the source.
func Open(r *relay.Relay, v relay.Visitor) (s *Source, err error) {
	s = &Source{relay: r, visitor: v}
	s.client, err = s.newClient(kgo.RequestRetries(2))
	return s, err
}

// Close ends the source's connections.
func (s *Source) Close() { s.client.Close() }

func (s *Source) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(s.relay.Address(s.visitor.Listener)), kgo.ClientID(clientID), kgo.DisableClientMetrics(),
		kgo.BrokerMaxReadBytes(maxReplyBytes),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			node, err := s.relay.NodeAt(s.visitor.Listener, address)
			if err != nil {
				return nil, err
			}
			return s.dial(ctx, node)
		}),
	}, options)...)
}

// Read returns the metadata of the named topics, or without any of all, and the means to read more.
func (s *Source) Read(ctx context.Context, topics ...string) (*admin.Reader, error) {
	return admin.Read(ctx, s.client, requestTimeout, topics...)
}

// Nodes lists the brokers by id, running or not. It asks this node, which is sure to be up.
func (s *Source) Nodes(ctx context.Context) ([]admin.Node, error) {
	_, nodes, err := admin.Nodes(ctx, s.client.SeedBrokers()[0])
	return nodes, err
}

// Quorum asks this node too.
func (s *Source) Quorum(ctx context.Context) (admin.Quorum, error) {
	return admin.DescribeQuorum(ctx, s.client.SeedBrokers()[0])
}

// LogIn tries a visitor's password with each of the listener's mechanisms, since a user may have a
// credential for only one.
// A wrong one is kerr.SaslAuthenticationFailed. The password does not leave the process.
func LogIn(ctx context.Context, r *relay.Relay, v relay.Visitor, mechanisms []string, password string) error {
	login := scram.Auth{User: v.User, Pass: password}
	known := []sasl.Mechanism{
		plain.Auth{User: v.User, Pass: password}.AsMechanism(), login.AsSha512Mechanism(), login.AsSha256Mechanism(),
	}
	for i, mechanism := range known {
		if !slices.Contains(mechanisms, mechanism.Name()) {
			continue
		}
		client, err := (&Source{relay: r, visitor: v}).newClient(kgo.SASL(mechanism), kgo.RequestRetries(0),
			kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return r.DialForLogin(v), nil }))
		if err != nil {
			return err
		}
		err = client.Ping(ctx)
		client.Close()
		if triesAll := i == 0; triesAll || !errors.Is(err, kerr.SaslAuthenticationFailed) {
			return err
		}
	}
	return kerr.SaslAuthenticationFailed
}

// Mechanism returns the strongest of a listener's with which the visitor's user can log in.
func (s *Source) Mechanism(offered []string) string {
	stored := s.relay.Image().Users().Credentials(s.visitor.User)
	for _, name := range []string{"SCRAM-SHA-512", "SCRAM-SHA-256"} {
		if slices.Contains(offered, name) &&
			slices.ContainsFunc(stored, func(c auth.Credential) bool { return c.Mechanism.String() == name }) {
			return name
		}
	}
	return "PLAIN"
}
