"""The fleet for kafka-python 2 and 3."""

import logging
import pkgutil
import sys
import threading
from collections.abc import Iterator

import six

import fleet

# The copy of six inside kafka-python 2.0.2 cannot import this module from Python 3.12 on.
sys.modules["kafka.vendor.six.moves"] = six.moves

from kafka import KafkaConsumer, KafkaProducer, __version__  # noqa: E402

ASSIGNORS = {
    "range": "range:RangePartitionAssignor",
    "roundrobin": "roundrobin:RoundRobinPartitionAssignor",
    "sticky": "sticky.sticky_assignor:StickyPartitionAssignor",
    "cooperative-sticky": "cooperative_sticky:CooperativeStickyAssignor",
}
COMMON: dict[str, object] = {"bootstrap_servers": fleet.BROKERS.split(",")}
CONNECTING = threading.Lock()  # a new client gives up after 2 s, too little if dozens start at once
if fleet.METADATA_AGE_MS:
    COMMON["metadata_max_age_ms"] = fleet.METADATA_AGE_MS


def consume(seat: fleet.Seat) -> Iterator[fleet.Delivery]:
    stock = pkgutil.resolve_name("kafka.coordinator.assignors." + ASSIGNORS[seat.assignor])
    own = type(stock.__name__, (stock,), {})  # a sticky assignor keeps its member's state in the class
    with CONNECTING:
        consumer = KafkaConsumer(seat.topic, group_id=seat.group, auto_offset_reset=seat.reset, partition_assignment_strategy=[own], **COMMON)
    while True:
        # A slow member that took 500 records at once would neither commit nor rebalance for minutes.
        for records in consumer.poll(timeout_ms=1000, max_records=5).values():
            for r in records:
                yield r.partition, r.offset, r.key, r.value


def new_producer(topic: str) -> fleet.Send:
    # Version 2 never retries by default, and with short timers it reaches a new partition before Apache Kafka leads it.
    retrying = fleet.METADATA_AGE_MS and __version__.startswith("2.")
    producer = KafkaProducer(**COMMON, **({"retries": 1000, "max_in_flight_requests_per_connection": 1} if retrying else {}))

    def send(key: bytes, value: bytes) -> None:
        producer.send(topic, key=key, value=value).add_errback(fleet.fail_on)

    return send


logging.basicConfig(level=logging.WARNING)
# On a busy machine it warns of each slow step, and all the members then queue for the log, which makes more steps slow.
logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)
fleet.serve(consume, new_producer)
