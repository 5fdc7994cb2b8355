package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/admin"
)

// maxDirectBytes bounds a reply. It is below what a TLS alert or "HTTP" reads as when taken for a size.
const maxDirectBytes = 256 << 20

// direct is one connection to one broker, without the client library. That
// refuses unlisted API keys, and hides at which step a connection failed.
type direct struct {
	exchange admin.Exchange
	close    func()
	versions []kmsg.ApiVersionsResponseApiKey
}

// reach connects, and asks which versions the broker serves. The connection ends with ctx.
func (c credentials) reach(ctx context.Context, address string) (*direct, error) {
	socket, err := c.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	d := &direct{
		exchange: admin.Exchange{Socket: socket, ClientID: clientID, MaxReplyBytes: maxDirectBytes},
		close:    func() { stop(); socket.Close() },
	}
	reply, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, d)
	if err != nil {
		d.close()
		return nil, err
	}
	d.versions = reply.ApiKeys
	return d, nil
}

// open connects and logs in.
func (c credentials) open(ctx context.Context, address string) (*direct, error) {
	d, err := c.reach(ctx, address)
	if err != nil || c.mechanism == nil {
		return d, err
	}
	if err := c.logIn(ctx, d, address); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (c credentials) logIn(ctx context.Context, d *direct, address string) error {
	offered, err := d.handshake(ctx, c.mechanism.Name())
	if errors.Is(err, kerr.UnsupportedSaslMechanism) {
		return mechanismMismatch(c.mechanism.Name(), offered)
	} else if err != nil {
		return err
	}
	session, message, err := c.mechanism.Authenticate(ctx, address)
	for done := false; err == nil && !done; {
		var reply *kmsg.SASLAuthenticateResponse
		reply, err = (&kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}).RequestWith(ctx, d)
		if err != nil {
			return err
		}
		err = kerr.ErrorForCode(reply.ErrorCode)
		if err != nil {
			return err
		}
		done, message, err = session.Challenge(reply.SASLAuthBytes)
		if err != nil {
			return &mismatch{
				cause:  "it failed its part of the login: " + err.Error(),
				remedy: "check that this is the broker you mean",
			}
		}
	}
	return err
}

// handshake proposes a mechanism, and returns those that the listener offers.
func (d *direct) handshake(ctx context.Context, mechanism string) ([]string, error) {
	if _, served := d.newest(kmsg.SASLHandshake.Int16()); !served {
		return nil, kerr.IllegalSaslState
	}
	reply, err := (&kmsg.SASLHandshakeRequest{Mechanism: mechanism}).RequestWith(ctx, d)
	if err != nil {
		return nil, err
	}
	return reply.SupportedMechanisms, kerr.ErrorForCode(reply.ErrorCode)
}

func (d *direct) newest(key int16) (version int16, served bool) {
	i := slices.IndexFunc(d.versions, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == key })
	if i < 0 {
		return 0, false
	}
	return d.versions[i].MaxVersion, true
}

// Request implements kmsg.Requestor. A request that the broker does not list keeps the version that it has.
func (d *direct) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	if newest, served := d.newest(request.Key()); served {
		request.SetVersion(min(newest, request.MaxVersion()))
	}
	return d.exchange.Request(ctx, request)
}

// RequestOwn sends a request with one of Partita's own API keys to a broker,
// once, on a new connection with this one's TLS and SASL. The request has its
// version set. Ask IsPartita first: Apache Kafka hangs up on such a key.
func (c *Conn) RequestOwn(ctx context.Context, broker int32, request kmsg.Request) (kmsg.Response, error) {
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, err
	}
	for _, candidate := range brokers {
		if candidate.NodeID == broker {
			address := addressOf(candidate)
			reply, err := c.requestAt(ctx, address, request)
			c.faults.set(address, err)
			return reply, err
		}
	}
	return nil, admin.Refusal(kerr.BrokerNotAvailable, fmt.Sprintf("node %d is not running", broker))
}

// brokers lists those that are up. kadm's ListBrokers would fetch the metadata of every partition too.
func (c *Conn) brokers(ctx context.Context) (kadm.BrokerDetails, error) {
	metadata, err := c.Admin.BrokerMetadata(ctx)
	return metadata.Brokers, err
}

func addressOf(broker kgo.BrokerMetadata) string {
	return net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
}

func (c *Conn) requestAt(ctx context.Context, address string, request kmsg.Request) (kmsg.Response, error) {
	d, err := c.credentials.open(ctx, address)
	if err != nil {
		return nil, err
	}
	defer d.close()
	return d.Request(ctx, request)
}
