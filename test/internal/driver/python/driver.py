"""The driver for kafka-python 2 and 3. driver.go has the protocol."""

import logging
import os
import signal
import sys
import threading

import six

import commands
import login

# The copy of six inside kafka-python 2.0.2 cannot import this module from Python 3.12 on.
sys.modules["kafka.vendor.six.moves"] = six.moves

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition  # noqa: E402
from kafka.errors import KafkaError  # noqa: E402


def produce(broker: str, topic: str, codec: str) -> None:
    producer = KafkaProducer(bootstrap_servers=broker, compression_type=None if codec == "none" else codec, **login.KAFKA_PYTHON)
    records = (line.rstrip(b"\n").split(b"\t") for line in sys.stdin.buffer)
    for send in [producer.send(topic, key=key, value=value) for key, value in records]:
        send.get()
    producer.close()


def stream(brokers: str, topic: str, _codec: str) -> None:
    def report(key: bytes, outcome: object) -> None:
        fate = repr(outcome) if isinstance(outcome, Exception) else "ok"
        os.write(1, key + f"\t{fate}\n".encode())

    producer = KafkaProducer(bootstrap_servers=brokers.split(","), **login.KAFKA_PYTHON)
    for line in sys.stdin.buffer:
        key, value = line.rstrip(b"\n").split(b"\t")
        try:
            producer.send(topic, key=key, value=value).add_both(report, key)
        except KafkaError as error:
            report(key, error)
    producer.flush()
    producer.close()


def consume(brokers: str, topic: str, group: str, *settings: str) -> None:
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda _signal, _frame: stopped.set())
    consumer = KafkaConsumer(topic, bootstrap_servers=brokers.split(","), group_id=group, auto_offset_reset="earliest", **login.KAFKA_PYTHON)
    while not stopped.is_set():
        try:
            polled = consumer.poll(timeout_ms=1000)
        except KafkaError as error:
            if "errors=report" not in settings:
                raise
            print("consumer error:", repr(error), file=sys.stderr, flush=True)
            continue
        for records in polled.values():
            for r in records:
                print(r.partition, r.offset, r.key.decode(), (r.value or b"").decode(), sep="\t", flush=True)
    consumer.close()


def transact(broker: str, topic: str, name: str) -> None:
    producer = KafkaProducer(bootstrap_servers=broker, transactional_id=name)
    producer.init_transactions()

    def send(value: str) -> None:
        for partition in (0, 1):
            producer.send(topic, key=value.encode(), value=value.encode(), partition=partition).get()

    def offset(digits: str) -> None:
        producer.send_offsets_to_transaction({TopicPartition(topic, 0): OffsetAndMetadata(int(digits), "", -1)}, name)

    ends = {"commit": producer.commit_transaction, "abort": producer.abort_transaction}
    commands.obey({"begin": producer.begin_transaction, "send": send, "offset": offset, **ends}, KafkaError)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    {"produce": produce, "stream": stream, "consume": consume, "transact": transact}[sys.argv[1]](*sys.argv[2:])
