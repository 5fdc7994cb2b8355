package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	retries = 4
	// routesMaxAge is how long a client routes by the leaders that it has learned. A refusal still refreshes them.
	routesMaxAge = 10 * time.Second
)

var errHidden = errors.New("the API is not advertised")

// inquiry is the requests of one API for one source, and how they fared. It has
// connections of its own, except in a Reader, because a broker answers in order:
// one request that it never answers would hold up all those behind it.
type inquiry struct {
	*collector
	api    kmsg.Key
	client *kgo.Client

	mu       sync.Mutex
	answered bool   // some of what was asked
	reason   string // the least, so that it does not depend on the order of replies
	err      error  // behind the reason
	stalled  bool
}

func (c *collector) newClient() (*kgo.Client, error) {
	return c.NewClient(kgo.RequestRetries(retries), kgo.MetadataMinAge(routesMaxAge),
		kgo.MetadataMaxAge(time.Hour), // or a lower one from the user's file would be refused
		kgo.RequestTimeoutOverhead(min(max(c.Timeout, time.Second), 15*time.Minute)))
}

// inquire runs job, and records its failures as a gap in the sources.
func (c *collector) inquire(api kmsg.Key, job func(*inquiry), sources ...Source) {
	q := &inquiry{collector: c, api: api, client: c.shared}
	if q.client != nil {
		job(q)
	} else if client, err := c.newClient(); err == nil {
		defer client.Close()
		q.client = client
		job(q)
	} else {
		q.fail(err, "")
	}
	for _, source := range sources {
		if q.reason != "" {
			c.addGap(source, Gap{Reason: q.reason, Partial: q.answered, Err: q.err})
		}
	}
}

// addGap keeps one gap for each source: a whole one over a partial one, a failure over any other,
// and otherwise the first.
func (c *collector) addGap(source Source, gap Gap) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, ok := c.snapshot.Gaps[source]
	if !ok || old.Partial && (!gap.Partial || old.Err == nil && gap.Err != nil) {
		c.snapshot.Gaps[source] = gap
	}
}

func (c *collector) lacks(source Source) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, ok := c.snapshot.Gaps[source]
	return ok
}

// ask sends a request to the brokers that it concerns, and passes on each reply.
// Once a request has gone unanswered, no further one is sent.
func ask[Reply kmsg.Response](
	ctx context.Context, q *inquiry, request kmsg.Request, read func(broker int32, reply Reply),
) {
	if !q.ready() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, q.Timeout)
	defer cancel()
	for _, shard := range q.client.RequestSharded(ctx, request) {
		if reply, ok := shard.Resp.(Reply); ok && shard.Err == nil {
			read(shard.Meta.NodeID, reply)
		} else {
			q.failAt(shard.Meta.NodeID, shard.Err)
		}
	}
}

// askBroker is ask for a request that goes to one broker.
func askBroker[Reply kmsg.Response](
	ctx context.Context, q *inquiry, broker int32, request kmsg.Request, read func(Reply),
) {
	if !q.ready() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, q.Timeout)
	defer cancel()
	response, err := q.client.Broker(int(broker)).RetriableRequest(ctx, request)
	if reply, ok := response.(Reply); ok && err == nil {
		read(reply)
	} else {
		q.failAt(broker, err)
	}
}

func (q *inquiry) failAt(broker int32, err error) {
	if broker >= 0 && len(q.snapshot.Brokers) > 1 {
		q.fail(err, fmt.Sprint("broker ", broker))
	} else {
		q.fail(err, "")
	}
}

func (q *inquiry) ready() bool {
	if !q.serves(q.api) {
		q.fail(errHidden, "")
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.stalled
}

// ok notes the error code for one topic, group or broker, which what names, and reports whether
// there is an answer to use.
func (q *inquiry) ok(code int16, what string) bool {
	err := kerr.ErrorForCode(code)
	if err == nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.answered = true
	} else if !isDeleted(err) {
		q.fail(err, what)
	}
	return err == nil
}

// isDeleted reports whether an error means that a topic or a group has gone since it was listed.
func isDeleted(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) ||
		errors.Is(err, kerr.GroupIDNotFound)
}

func (q *inquiry) fail(err error, what string) {
	if what != "" {
		what = " for " + what
	}
	code, refused := errors.AsType[*kerr.Error](err)
	network, _ := errors.AsType[net.Error](err)
	stalled := network != nil && network.Timeout()
	var reason string
	switch name := q.api.Name(); {
	case errors.Is(err, errHidden):
		reason = "the cluster does not offer " + name
	case refused && strings.HasSuffix(code.Message, "AUTHORIZATION_FAILED"):
		reason = fmt.Sprintf("%s was denied%s (see --acls)", name, what)
	case refused:
		reason = fmt.Sprintf("%s failed%s with %s", name, what, code.Message)
	case stalled:
		reason = fmt.Sprintf("%s got no answer%s within %s", name, what, q.Timeout)
	default:
		reason = fmt.Sprintf("%s lost its connection%s", name, what)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.reason == "" || reason < q.reason {
		q.reason, q.err = reason, err
	}
	q.stalled = q.stalled || stalled
}
