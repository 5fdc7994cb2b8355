package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// property is a line of the table of those that commands act on.
type property struct {
	use   Use
	flags string // any of these takes its place
	set   setter
}

// apply sets what the entries ask for. Its error is for a value that no client takes.
func (s *Settings) apply(entries []entry) error {
	table := s.commonProperties()
	maps.Copy(table, s.Producer.properties())
	maps.Copy(table, s.Consumer.properties())
	maps.Copy(table, s.Security.properties(s.Dialect))
	maps.Copy(table, s.Registry.properties(s.Dialect))
	final := lastWords(entries, s.Dialect)
	if err := checkLines(final, table); err != nil {
		return err
	}
	var ignored []entry
	for _, name := range slices.Sorted(maps.Keys(final)) {
		e := final[name]
		p, known := table[name]
		if !known {
			ignored = append(ignored, e)
			continue
		}
		err := p.set(e.value)
		_, isValid := errors.AsType[unusable](err)
		if final["config.providers"].value != "" && placeholder().MatchString(e.value) {
			e.doubt = errProvider
		}
		if err != nil && !isValid && e.doubt == nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
		if err := cmp.Or(e.doubt, err); err != nil {
			s.objections = append(s.objections, objection{p.use, p.flags, fmt.Sprintf("%s: %v", e.name, err)})
		}
	}
	if s.Registry.inherits {
		s.Registry.User, s.Registry.Password = s.Security.User, s.Security.Password
	}
	s.Ignored = showable(ignored)
	return nil
}

// lastWords keeps, under its usual name, the entry that counts for each property: the last, as in both clients.
func lastWords(entries []entry, dialect Dialect) map[string]entry {
	final := map[string]entry{}
	var topicCodec *entry
	for _, e := range entries {
		name := usualName(e.name)
		earlier, repeated := final[name]
		isAlias := repeated && earlier.name != e.name
		switch {
		case name == "compression.type" && strings.EqualFold(e.value, "inherit"):
			continue
		case name == "compression.type" && strings.HasPrefix(e.name, "topic."):
			topicCodec = &e
		case isAlias && dialect == Java && earlier.name == name:
			continue
		case isAlias && dialect == Either && earlier.value != e.value:
			e.doubt = fmt.Errorf("it differs from %s, which is another name for it; remove one of them", earlier.name)
		}
		final[name] = e
	}
	if topicCodec != nil { // librdkafka keeps it apart from the client's, which it beats
		final["compression.type"] = *topicCodec
	}
	return final
}

const (
	shortest = 100 * time.Millisecond
	longest  = math.MaxInt32 * time.Millisecond
)

func (s *Settings) commonProperties() map[string]property {
	add := func(options ...kgo.Opt) { s.options = append(s.options, options...) }
	requestTime := func(set func(time.Duration)) property {
		return property{set: millis(shortest, 15*time.Minute, set)}
	}
	return map[string]property{
		"bootstrap.servers": {connecting, "brokers", func(list string) (err error) {
			s.Security.TLS = NamesTLS(list)
			s.Brokers, err = ParseBrokers(list)
			return orUnusable(err)
		}},
		"client.id": {set: text(func(id string) { add(kgo.ClientID(id)) })},
		"default.api.timeout.ms": {connecting, "timeout", millis(shortest, longest, func(d time.Duration) {
			s.Timeout = d
		})},
		"request.timeout.ms": requestTime(func(d time.Duration) {
			add(kgo.ProduceRequestTimeout(d))
			if s.Dialect != Librdkafka { // which has socket.timeout.ms for that
				add(kgo.RequestTimeoutOverhead(d))
			}
		}),
		"socket.timeout.ms": requestTime(func(d time.Duration) { add(kgo.RequestTimeoutOverhead(d)) }),
		"socket.connection.setup.timeout.ms": {set: millis(shortest, longest, func(d time.Duration) {
			s.dialTimeout = d
		})},
		"metadata.max.age.ms": {set: millis(metadataMinAge, time.Hour, func(d time.Duration) {
			add(kgo.MetadataMaxAge(d))
		})},
		"retry.backoff.ms": {set: millis(time.Millisecond, longest, func(d time.Duration) {
			add(kgo.RetryBackoffFn(func(int) time.Duration { return d }))
		})},
	}
}
