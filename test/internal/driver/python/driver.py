"""The driver for kafka-python 2 and 3. driver.go has the protocol."""

import logging
import signal
import sys
import threading

import six

import login

# The copy of six inside kafka-python 2.0.2 cannot import this module from Python 3.12 on.
sys.modules["kafka.vendor.six.moves"] = six.moves

from kafka import KafkaConsumer, KafkaProducer  # noqa: E402


def produce(broker: str, topic: str, codec: str) -> None:
    producer = KafkaProducer(bootstrap_servers=broker, compression_type=None if codec == "none" else codec, **login.KAFKA_PYTHON)
    records = (line.rstrip(b"\n").split(b"\t") for line in sys.stdin.buffer)
    for send in [producer.send(topic, key=key, value=value) for key, value in records]:
        send.get()
    producer.close()


def consume(broker: str, topic: str, group: str) -> None:
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda _signal, _frame: stopped.set())
    consumer = KafkaConsumer(topic, bootstrap_servers=broker, group_id=group, auto_offset_reset="earliest", **login.KAFKA_PYTHON)
    while not stopped.is_set():
        for records in consumer.poll(timeout_ms=1000).values():
            for r in records:
                print(r.partition, r.offset, r.key.decode(), (r.value or b"").decode(), sep="\t", flush=True)
    consumer.close()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    {"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:])
