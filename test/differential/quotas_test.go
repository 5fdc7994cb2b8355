package differential

import (
	"bytes"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var quotaScenarios = []scenario{
	{name: "quotas", apis: about(kmsg.AlterClientQuotas, kmsg.DescribeClientQuotas), run: quotas, alone: true},
	{name: "bad quotas", apis: about(kmsg.AlterClientQuotas, kmsg.DescribeClientQuotas), run: badQuotas, alone: true},
	{name: "throttling", run: throttling},
}

const producerRate, consumerRate = "producer_byte_rate", "consumer_byte_rate"

type (
	quotaPart   = kmsg.AlterClientQuotasRequestEntryEntity
	quotaOp     = kmsg.AlterClientQuotasRequestEntryOp
	quotaEntry  = kmsg.AlterClientQuotasRequestEntry
	quotaFilter = kmsg.DescribeClientQuotasRequestComponent
)

var (
	eachUser, eachClient = quotaPart{Type: "user"}, quotaPart{Type: "client-id"}
	noRates              = []quotaOp{{Key: producerRate, Remove: true}, {Key: consumerRate, Remove: true}}
)

func called(part quotaPart, name string) quotaPart { return quotaPart{Type: part.Type, Name: &name} }

func limit(key string, value float64, entity ...quotaPart) quotaEntry {
	return quotaEntry{Entity: entity, Ops: []quotaOp{{Key: key, Value: value}}}
}

func (s *session) alterQuotas(label string, entries ...quotaEntry) {
	s.do(label, &kmsg.AlterClientQuotasRequest{Entries: entries})
	s.settle()
}

func (s *session) describeQuotas(label string, strict bool, filters ...quotaFilter) {
	s.do(label, &kmsg.DescribeClientQuotasRequest{Components: filters, Strict: strict})
}

func (s *session) removeQuotas(entries ...quotaEntry) {
	var removals []quotaEntry
	for _, entry := range entries {
		removals = append(removals, quotaEntry{Entity: entry.Entity, Ops: noRates})
	}
	s.alterQuotas("removal", removals...)
}

func quotas(s *session) {
	const ample = 1 << 40
	carol, app := called(eachUser, "CN=carol, <default> %2F"), called(eachClient, "app")
	var entries []quotaEntry
	for i, entity := range [][]quotaPart{
		{carol, app}, {eachClient, carol}, {carol}, {eachUser, app}, {eachUser, eachClient}, {eachUser}, {app},
		{eachClient},
	} {
		entries = append(entries, limit(producerRate, ample+float64(i), entity...))
	}
	s.do("a trial", &kmsg.AlterClientQuotasRequest{Entries: entries, ValidateOnly: true})
	s.alterQuotas("nothing")
	s.describeQuotas("none", false)
	s.alterQuotas("every kind of entity", entries...)
	s.alterQuotas("a second rate, and a replacement",
		limit(consumerRate, math.MaxInt64, carol), limit(producerRate, 1, app))

	choices := func(part quotaPart) [][]quotaFilter {
		return [][]quotaFilter{
			nil, {{EntityType: part.Type, Match: part.Name}}, {{EntityType: part.Type, Match: new("other")}},
			{{EntityType: part.Type, MatchType: kmsg.QuotasMatchTypeDefault}},
			{{EntityType: part.Type, MatchType: kmsg.QuotasMatchTypeAny}},
		}
	}
	for u, user := range choices(carol) {
		for c, client := range choices(app) {
			for _, strict := range []bool{false, true} {
				s.describeQuotas(fmt.Sprintf("user %d, client %d, strict %t", u, c, strict), strict,
					append(user, client...)...)
			}
		}
	}
	s.describeQuotas("addresses", false, quotaFilter{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny})
	s.alterQuotas("one rate of two", quotaEntry{Entity: []quotaPart{carol}, Ops: noRates[:1]})
	s.describeQuotas("what is left", true, choices(carol)[1]...)
	s.removeQuotas(entries...)
	s.describeQuotas("none again", false)
}

func badQuotas(s *session) {
	user := func(name string) quotaPart { return called(eachUser, name) }
	good := limit(producerRate, 5, user("good"))
	s.alterQuotas("good and bad", good,
		limit(producerRate, 0, user("zero")), limit(producerRate, -1, user("negative")),
		limit(consumerRate, 1.5, user("fraction")),
		limit(producerRate, 1e30, user("vast")), limit("speed", 1, user("key")), limit(producerRate, 1, user("")),
		limit(producerRate, 1),
		limit(producerRate, 1, quotaPart{Type: "group"}), limit(producerRate, 1, quotaPart{Type: "ip"}),
		quotaEntry{Entity: []quotaPart{user("twice")}, Ops: []quotaOp{{Key: producerRate, Value: 1}, noRates[0]}},
		quotaEntry{Entity: []quotaPart{user("unset")}, Ops: []quotaOp{{Key: "speed", Remove: true}, noRates[0]}})
	s.describeQuotas("only the good", false)
	s.alterQuotas("an entity twice", good, good)
	s.removeQuotas(good)
	s.do("other kinds", &kmsg.AlterClientQuotasRequest{ValidateOnly: true, Entries: []quotaEntry{
		limit("request_percentage", 50, user("a")), limit("controller_mutation_rate", 5, user("b")),
		limit("connection_creation_rate", 5, quotaPart{Type: "ip"}),
	}})

	anyUser := quotaFilter{EntityType: "user", MatchType: kmsg.QuotasMatchTypeAny}
	s.describeQuotas("no type", false, quotaFilter{MatchType: kmsg.QuotasMatchTypeAny})
	s.describeQuotas("an unknown type", false, quotaFilter{EntityType: "group", MatchType: kmsg.QuotasMatchTypeAny})
	s.describeQuotas("a type twice", false, anyUser, anyUser)
	s.describeQuotas("an address and a user", false, anyUser, quotaFilter{
		EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny,
	})
	s.describeQuotas("an exact match without a name", false, quotaFilter{EntityType: "user"})
	s.describeQuotas("a default with a name", false, quotaFilter{
		EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault, Match: new("a"),
	})
	s.describeQuotas("an unknown match type", false, quotaFilter{EntityType: "user", MatchType: 3})
}

// throttling has a burst of 100,000 bytes, and a new connection for each request, since one that is
// told to wait is not read.
func throttling(s *session) {
	t, client := s.topic("t", 1), called(eachClient, s.name("client"))
	entry := quotaEntry{
		Entity: []quotaPart{client},
		Ops:    []quotaOp{{Key: producerRate, Value: 10_000}, {Key: consumerRate, Value: 10_000}},
	}
	s.alterQuotas("the quota", entry)
	defer s.removeQuotas(entry)
	limited := func() *conn {
		c := s.dial()
		c.raw.ClientID = *client.Name
		return c
	}
	sized := func(size int) *kmsg.ProduceRequest {
		return produce(t, 0,
			records(1).with(func(b *batch) { b.records[0].Value = bytes.Repeat([]byte{1}, size) }).bytes())
	}
	limited().do("within the burst", sized(95_000))
	limited().do("beyond it", sized(900_000))
	s.do("another client", sized(1))

	first := from(t, 0, 0).upTo(96_000) // Kafka would fill the burst with a part of the next batch
	limited().do("within the burst", fetch(first))
	opening := fetch(first)
	opening.SessionEpoch = 0
	limited().do("beyond it", opening)
}
