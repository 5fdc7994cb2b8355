package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/keyorder"
	"github.com/partita-log/partita/internal/tools/records"
)

// Ordering names a client as one that keeps key order by itself, which a resize's preview then tells the operator.
func Ordering() kgo.Opt { return kgo.SoftwareNameAndVersion(ext.OrderingSoftware, "1") }

// History asks for topics' steps again and again, on a connection that it keeps. It is for one goroutine.
type History struct {
	conn    *Conn
	partita bool

	link   *direct // nil until it is needed, and after a failure
	turn   int     // which broker is next
	hangUp context.CancelFunc
}

// History returns one for the caller to close. On Apache Kafka it is always empty.
func (c *Conn) History(ctx context.Context) (*History, error) {
	partita, err := c.IsPartita(ctx)
	if err != nil {
		return nil, c.Explain("tell which broker this is", err)
	}
	return &History{conn: c, partita: partita, hangUp: func() {}}, nil
}

// Steps returns all that the cluster had recorded when it was called. It tries each broker until the timeout.
func (h *History) Steps(ctx context.Context, topic string) (keyorder.Steps, error) {
	if !h.partita {
		return nil, nil
	}
	ctx, cancel := h.conn.Bound(ctx)
	defer cancel()
	for {
		steps, err := admin.Steps(ctx, h.send, 0, topic)
		if err == nil {
			return steps, nil
		}
		h.Close()
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, NoTopic(topic)
		}
		if !Passes(err) || !clock.Sleep(ctx, metadataMinAge) {
			return nil, h.conn.Explain(fmt.Sprintf("read how topic %q was resized", topic), err)
		}
	}
}

// Cluster returns the means to search with a client. They last until the history is closed.
func (h *History) Cluster(reader *kgo.Client) records.Cluster {
	cluster := records.Cluster{Client: reader, Patience: h.conn.Settings.Timeout}
	if h.partita {
		cluster.Steps = func(ctx context.Context, topic string) ([]ext.Growth, error) {
			steps, err := h.Steps(ctx, topic)
			if err != nil {
				return nil, Final{err}
			}
			return steps, nil
		}
	}
	return cluster
}

func (h *History) send(ctx context.Context, _ int32, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if h.link != nil {
		defer context.AfterFunc(ctx, h.hangUp)()
		return h.link.Request(ctx, request)
	}
	brokers, err := h.conn.brokers(ctx)
	if err != nil {
		return nil, err
	} else if len(brokers) == 0 {
		return nil, kerr.BrokerNotAvailable
	}
	h.turn++
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	h.hangUp = hangUp
	defer context.AfterFunc(ctx, hangUp)()
	h.link, err = h.conn.credentials.open(life, addressOf(brokers[h.turn%len(brokers)]))
	if err != nil {
		return nil, err
	}
	return h.link.Request(ctx, request)
}

// Close ends the connection. Steps would open another.
func (h *History) Close() {
	h.hangUp()
	h.link = nil
}

// mayBeGated reports whether a broker is Partita, and the topic has gates there.
func (c *Conn) mayBeGated(ctx context.Context, broker int32, topic string) (bool, error) {
	partita, err := c.hasSetting(ctx, broker, config.VersionName)
	if err != nil || !partita {
		return false, err
	}
	steps, err := admin.Steps(ctx, c.RequestOwn, broker, topic)
	return keyorder.Steps(steps).Ordered(), err
}
