package client

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

// setter applies one property's value.
type setter func(value string) error

// fromProperties reads the properties of a Java client.
func fromProperties(values map[string]string) (Settings, error) {
	var s Settings
	setters := s.commonSetters()
	maps.Copy(setters, s.Producer.setters())
	maps.Copy(setters, s.Consumer.setters())
	maps.Copy(setters, s.Security.setters())
	if err := checkLines(values, setters); err != nil {
		return s, render.Invalid("%w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		set, known := setters[name]
		if !known {
			s.Ignored = append(s.Ignored, name)
			continue
		}
		if err := set(strings.TrimSpace(values[name])); err != nil {
			return s, render.Invalid("%s: %w", name, err)
		}
	}
	s.Ignored = showable(s.Ignored, values)
	return s, nil
}

const (
	shortest = 100 * time.Millisecond
	longest  = math.MaxInt32 * time.Millisecond
)

func (s *Settings) commonSetters() map[string]setter {
	add := func(options ...kgo.Opt) { s.options = append(s.options, options...) }
	return map[string]setter{
		"bootstrap.servers": func(list string) (err error) {
			s.Security.TLS = NamesTLS(list)
			s.Brokers, err = ParseBrokers(list)
			return err
		},
		"client.id":              text(func(id string) { add(kgo.ClientID(id)) }),
		"default.api.timeout.ms": millis(shortest, longest, func(d time.Duration) { s.Timeout = d }),
		"request.timeout.ms": millis(shortest, 15*time.Minute, func(d time.Duration) {
			add(kgo.RequestTimeoutOverhead(d), kgo.ProduceRequestTimeout(d))
		}),
		"socket.connection.setup.timeout.ms": millis(shortest, longest, func(d time.Duration) { s.dialTimeout = d }),
		"metadata.max.age.ms": millis(metadataMinAge, time.Hour, func(d time.Duration) {
			add(kgo.MetadataMaxAge(d))
		}),
		"retry.backoff.ms": millis(time.Millisecond, longest, func(d time.Duration) {
			add(kgo.RetryBackoffFn(func(int) time.Duration { return d }))
		}),
	}
}

func (p *ProducerSettings) setters() map[string]setter {
	return map[string]setter{
		"acks":                choice(func(v string) { p.Acks = v }, "all", "-1", "1", "0"),
		"compression.type":    choice(func(v string) { p.Compression = v }, "none", "gzip", "snappy", "lz4", "zstd"),
		"enable.idempotence":  boolean(func(on bool) { p.NotIdempotent = !on }),
		"max.request.size":    size(func(n int32) { p.MaxRequestBytes = n }),
		"delivery.timeout.ms": millis(time.Second, longest, func(d time.Duration) { p.DeliveryTimeout = d }),
		"linger.ms": millis(0, time.Minute, func(d time.Duration) {
			p.Options = append(p.Options, kgo.ProducerLinger(d))
		}),
	}
}

func (c *ConsumerSettings) setters() map[string]setter {
	add := func(option kgo.Opt) { c.Options = append(c.Options, option) }
	addGroup := func(option kgo.Opt) { c.GroupOptions = append(c.GroupOptions, option) }
	return map[string]setter{
		"group.id":           text(func(id string) { c.Group = id }),
		"auto.offset.reset":  choice(func(v string) { c.From = v }, "earliest", "latest"),
		"enable.auto.commit": boolean(func(on bool) { c.NoCommits = !on }),
		"isolation.level": choice(func(v string) { c.ReadCommitted = v == "read_committed" },
			"read_uncommitted", "read_committed"),
		"client.rack":               text(func(rack string) { add(kgo.Rack(rack)) }),
		"fetch.min.bytes":           size(func(n int32) { add(kgo.FetchMinBytes(n)) }),
		"fetch.max.bytes":           size(func(n int32) { add(kgo.FetchMaxBytes(n)) }),
		"max.partition.fetch.bytes": size(func(n int32) { add(kgo.FetchMaxPartitionBytes(n)) }),
		"fetch.max.wait.ms": millis(10*time.Millisecond, longest, func(d time.Duration) {
			add(kgo.FetchMaxWait(d))
		}),
		"group.protocol": choice(func(v string) {
			if v == "consumer" { // a sticky balancer stands for the broker's uniform assignor
				c.GroupOptions = append(c.GroupOptions, kgo.ServerSideBalancer(),
					kgo.Balancers(kgo.CooperativeStickyBalancer()))
			}
		}, "classic", "consumer"),
		"group.instance.id":  text(func(id string) { addGroup(kgo.InstanceID(id)) }),
		"session.timeout.ms": millis(shortest, longest, func(d time.Duration) { addGroup(kgo.SessionTimeout(d)) }),
		"heartbeat.interval.ms": millis(time.Millisecond, longest, func(d time.Duration) {
			addGroup(kgo.HeartbeatInterval(d))
		}),
		"max.poll.interval.ms": millis(shortest, longest, func(d time.Duration) {
			addGroup(kgo.RebalanceTimeout(d))
		}),
		"auto.commit.interval.ms": millis(shortest, longest, func(d time.Duration) {
			addGroup(kgo.AutoCommitInterval(d))
		}),
	}
}

// text takes an empty value as unset, which is how templates leave it.
func text(set func(string)) setter {
	return func(value string) error {
		if value != "" {
			set(value)
		}
		return nil
	}
}

func choice(set func(string), allowed ...string) setter {
	return func(value string) error {
		if !slices.Contains(allowed, strings.ToLower(value)) {
			return fmt.Errorf("%q is not one of %s", value, strings.Join(allowed, ", "))
		}
		set(strings.ToLower(value))
		return nil
	}
}

func boolean(set func(bool)) setter {
	return choice(func(value string) { set(value == "true") }, "true", "false")
}

// millis moves a value into the range that the client library supports, which
// is narrower than Java's, so that a file that works there works here.
func millis(low, high time.Duration, set func(time.Duration)) setter {
	return func(value string) error {
		n, err := strconv.ParseUint(value, 10, 63)
		if err != nil && !errors.Is(err, strconv.ErrRange) {
			return fmt.Errorf("%q is not a whole number of milliseconds", value)
		}
		set(max(low, time.Duration(min(int64(n), high.Milliseconds()))*time.Millisecond))
		return nil
	}
}

func size(set func(int32)) setter {
	return func(value string) error {
		n, err := strconv.ParseUint(value, 10, 31)
		if err != nil {
			return fmt.Errorf("%q is not a whole number of bytes below 2 GiB", value)
		}
		set(int32(n))
		return nil
	}
}
