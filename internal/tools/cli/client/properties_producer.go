package client

import (
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/kafka/partitioner"
)

// Placement says which partition a record goes to. The zero value is Java's default.
type Placement struct {
	Hash       partitioner.Hash
	IgnoreKeys bool // all records are dealt out in turn
	HashNull   bool // a record without a key goes where an empty key does, and is not dealt out
	DealEmpty  bool // an empty key counts as none
}

// librdkafkaPlacements holds the values of librdkafka's partitioner.
var librdkafkaPlacements = map[string]Placement{
	"random":            {IgnoreKeys: true},
	"consistent":        {Hash: partitioner.CRC32, HashNull: true},
	"consistent_random": {Hash: partitioner.CRC32, DealEmpty: true},
	"murmur2":           {Hash: partitioner.Murmur2, HashNull: true},
	"murmur2_random":    {Hash: partitioner.Murmur2},
	"fnv1a":             {Hash: partitioner.FNV1a, HashNull: true},
	"fnv1a_random":      {Hash: partitioner.FNV1a},
}

// javaPlacements holds Kafka's own values of partitioner.class.
var javaPlacements = map[string]Placement{
	"org.apache.kafka.clients.producer.internals.DefaultPartitioner": {},
	"org.apache.kafka.clients.producer.RoundRobinPartitioner":        {IgnoreKeys: true},
	"org.apache.kafka.clients.producer.UniformStickyPartitioner":     {IgnoreKeys: true},
}

func (p *ProducerSettings) properties() map[string]property {
	const placeFlags = "partition partitioner"
	return map[string]property{
		"acks": {Producing, "acks", p.setAcks},
		"compression.type": {
			Producing, "compression",
			choice(func(v string) { p.Compression = v }, "none", "gzip", "snappy", "lz4", "zstd"),
		},
		"enable.idempotence": {Producing, "", boolean(func(on bool) { p.NotIdempotent = !on })},
		"max.request.size":   {Producing, "", size(func(n int32) { p.MaxRequestBytes = n })},
		"delivery.timeout.ms": {Producing, "", millis(0, longest, func(d time.Duration) {
			p.DeliveryTimeout = max(d, time.Second)
			if d == 0 { // no limit to librdkafka
				p.DeliveryTimeout = longest
			}
		})},
		"linger.ms": {Producing, "", millis(0, time.Minute, func(d time.Duration) {
			p.Options = append(p.Options, kgo.ProducerLinger(d))
		})},
		"partitioner":       {Placing, placeFlags, p.placeBy(librdkafkaPlacements)},
		"partitioner.class": {Placing, placeFlags, p.placeBy(javaPlacements)},
		"partitioner.ignore.keys": {Placing, placeFlags, boolean(func(on bool) {
			if on && p.Placement == nil { // a class, which sorts earlier, decides for itself
				p.Placement = &Placement{IgnoreKeys: true}
			}
		})},
	}
}

func (p *ProducerSettings) setAcks(value string) error {
	if n, err := strconv.Atoi(value); err == nil && n > 1 {
		return cannot("brokers refuse %d; write all, 1 or 0, or give --acks", n)
	}
	return choice(func(v string) { p.Acks = v }, "all", "-1", "1", "0")(value)
}

func (p *ProducerSettings) placeBy(placements map[string]Placement) setter {
	return func(value string) error {
		placement, known := placements[value]
		switch {
		case value == "" || strings.EqualFold(value, "null"):
		case !known:
			return cannot("%q is not one of Kafka's or librdkafka's own, so where it puts a record is unknown; "+
				"give --partitioner or --partition", value)
		case p.Placement != nil && *p.Placement != placement:
			return cannot("it places records otherwise than partitioner does; remove one of them")
		default:
			p.Placement = &placement
		}
		return nil
	}
}
