package client

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/partitatest"
)

// rawBody is one of our own requests with any bytes for a body.
type rawBody struct {
	kmsg.Request
	body string
}

func (r rawBody) AppendTo(dst []byte) []byte { return append(dst, r.body...) }

func TestOwnRequestsAreUnlistedBoundedAndExtensible(t *testing.T) {
	ctx := t.Context()
	conn, err := Connect(ctx, Settings{
		Brokers: partitatest.Start(t, partitatest.Topic("orders", 1)).Addrs(), Timeout: time.Minute,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, conn.client)
	if err != nil || slices.ContainsFunc(versions.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
		return api.ApiKey >= ext.DescribeGrowth.Int16()
	}) {
		t.Errorf("ApiVersions gave %+v, %v", versions, err)
	}
	if _, err := conn.Growths(ctx, make([]string, ext.MaxTopics+1)...); !errors.Is(err, kerr.InvalidRequest) {
		t.Errorf("too many topics gave %v", err)
	}
	if _, err := conn.Growths(ctx, "missing"); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.Errorf("a missing topic gave %v", err)
	}

	query, newer := ext.Request(ext.GrowthQuery{}), ext.Request(ext.GrowthQuery{})
	newer.SetVersion(ext.Version + 1)
	for name, request := range map[string]kmsg.Request{
		"no body": rawBody{query, ""}, "a wrong type": rawBody{query, `{"topics":7}`}, "a newer version": newer,
		"too many bytes": rawBody{query, "{}" + strings.Repeat(" ", ext.MaxRequestBytes)},
	} {
		if _, err := conn.RequestOwn(ctx, 1, request); !IsOutage(err) {
			t.Errorf("%s gave %v, and not a closed connection", name, err)
		}
	}
	reply, err := conn.RequestOwn(ctx, 1, rawBody{query, `{"topics":["orders","orders"],"later":true}`})
	if err != nil {
		t.Fatal(err)
	}
	if topics := reply.(*ext.Message[ext.GrowthReply]).Body.Topics; len(topics) != 1 || topics[0].QuietMs != 10_000 {
		t.Errorf("an unknown field gave %+v", topics)
	}
}
