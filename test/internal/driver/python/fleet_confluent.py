"""The fleet for librdkafka, through confluent-kafka."""

import sys
from collections.abc import Iterator

from confluent_kafka import Consumer, KafkaException, Producer

import fleet

COMMON = {"bootstrap.servers": fleet.BROKERS}
if fleet.METADATA_AGE_MS:
    COMMON["topic.metadata.refresh.interval.ms"] = str(fleet.METADATA_AGE_MS)
    COMMON["metadata.max.age.ms"] = "900000"  # the cache's life, which would shrink with the interval


def consume(seat: fleet.Seat) -> Iterator[fleet.Delivery]:
    settings = {**COMMON, "group.id": seat.group, "auto.offset.reset": seat.reset}
    if seat.protocol == "consumer":
        settings.update({"group.protocol": "consumer", "group.remote.assignor": seat.assignor})
    else:
        settings["partition.assignment.strategy"] = seat.assignor
    consumer = Consumer(settings)
    consumer.subscribe([seat.topic])
    while True:
        r = consumer.poll(1)
        if r is None:
            continue
        if not r.error():
            yield r.partition(), r.offset(), r.key(), r.value()
        elif r.error().fatal():
            raise KafkaException(r.error())
        else:
            print(r.error(), file=sys.stderr)


def new_producer(topic: str) -> fleet.Send:
    producer = Producer(COMMON)

    def send(key: bytes, value: bytes) -> None:
        producer.produce(topic, key=key, value=value, on_delivery=lambda error, _message: fleet.fail_on(error))
        producer.poll(0)

    return send


fleet.serve(consume, new_producer)
