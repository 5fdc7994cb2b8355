package client

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/lazy"
)

// searchFlags make consume a search, which has no group and no start but its own.
const searchFlags = " key contains matches field header to resume"

func (c *ConsumerSettings) properties() map[string]property {
	add := func(option kgo.Opt) { c.Options = append(c.Options, option) }
	addGroup := func(option kgo.Opt) { c.GroupOptions = append(c.GroupOptions, option) }
	ofFetch := func(set setter) property { return property{Consuming, "", set} }
	ofGroup := func(set setter) property { return property{grouping, "partition share-group" + searchFlags, set} }
	return map[string]property{
		"group.id":           {Consuming, "group partition share-group", text(func(id string) { c.Group = id })},
		"auto.offset.reset":  {Consuming, "from from-beginning share-group" + searchFlags, c.setReset},
		"enable.auto.commit": {Consuming, "partition", boolean(func(on bool) { c.NoCommits = !on })},
		"isolation.level": {Consuming, "isolation-level", choice(func(v string) {
			c.ReadCommitted = v == "read_committed"
		}, "read_uncommitted", "read_committed")},
		"client.rack":               ofFetch(text(func(rack string) { add(kgo.Rack(rack)) })),
		"fetch.min.bytes":           ofFetch(size(func(n int32) { add(kgo.FetchMinBytes(n)) })),
		"fetch.max.bytes":           ofFetch(size(func(n int32) { add(kgo.FetchMaxBytes(n)) })),
		"max.partition.fetch.bytes": ofFetch(size(func(n int32) { add(kgo.FetchMaxPartitionBytes(n)) })),
		"fetch.max.wait.ms": ofFetch(millis(10*time.Millisecond, longest, func(d time.Duration) {
			add(kgo.FetchMaxWait(d))
		})),
		"group.protocol":    ofGroup(c.setProtocol),
		"group.instance.id": ofGroup(text(func(id string) { addGroup(kgo.InstanceID(id)) })),
		"session.timeout.ms": ofGroup(millis(shortest, longest, func(d time.Duration) {
			addGroup(kgo.SessionTimeout(d))
		})),
		"heartbeat.interval.ms": ofGroup(millis(time.Millisecond, longest, func(d time.Duration) {
			addGroup(kgo.HeartbeatInterval(d))
		})),
		"max.poll.interval.ms": ofGroup(millis(shortest, longest, func(d time.Duration) {
			addGroup(kgo.RebalanceTimeout(d))
		})),
		"auto.commit.interval.ms": ofGroup(millis(shortest, longest, func(d time.Duration) {
			addGroup(kgo.AutoCommitInterval(d))
		})),
	}
}

func (c *ConsumerSettings) setProtocol(value string) error {
	if strings.EqualFold(value, "streams") {
		return cannot("only a Streams application can join by that protocol; write classic or consumer")
	}
	return choice(func(v string) {
		if v == "consumer" { // a sticky balancer stands for the broker's uniform assignor
			c.GroupOptions = append(c.GroupOptions, kgo.ServerSideBalancer(),
				kgo.Balancers(kgo.CooperativeStickyBalancer()))
		}
	}, "classic", "consumer")(value)
}

// byDuration matches KIP-1106's form, with an ISO 8601 duration in days, hours, minutes and seconds.
var byDuration = lazy.Regexp(`^by_duration:\+?p(?:(\d+)d)?(?:t(?:(\d+)h)?(?:(\d+)m)?(?:(\d+(?:[.,]\d*)?)s)?)?$`)

func (c *ConsumerSettings) setReset(value string) error {
	switch lower := strings.ToLower(value); lower {
	case "earliest", "smallest", "beginning":
		c.From = "earliest"
	case "latest", "largest", "end":
		c.From = "latest"
	case "none", "error":
		c.NoReset = true
	default:
		parts := byDuration().FindStringSubmatch(lower)
		if parts == nil || strings.Join(parts[1:], "") == "" {
			return fmt.Errorf("%q is not earliest, latest, none, or a time back such as by_duration:PT1H", value)
		}
		const beforeAnyRecord = 100 * 365 * 24 * time.Hour
		age := 0.0
		for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
			n, _ := strconv.ParseFloat(cmp.Or(strings.Replace(parts[i+1], ",", ".", 1), "0"), 64) // at worst infinite
			age += n * float64(unit)
		}
		c.From = max(time.Millisecond, time.Duration(min(age, float64(beforeAnyRecord)))).String()
	}
	return nil
}
