"""What the fleets of the Python clients share. fleet.go has the protocol."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Optional

BROKERS = sys.argv[1]
METADATA_AGE_MS = int(sys.argv[2])


class Seat(NamedTuple):
    topic: str
    group: str
    protocol: str
    assignor: str
    reset: str


Delivery = tuple[int, int, bytes, bytes]  # partition, offset, key and value
Send = Callable[[bytes, bytes], None]


def fail_on(error: Optional[object]) -> None:
    if error:
        print(repr(error), file=sys.stderr, flush=True)
        os._exit(1)


def serve(consume: Callable[[Seat], Iterator[Delivery]], new_producer: Callable[[str], Send]) -> None:
    pace = 0.0

    def run_member(member: str, seat: Seat) -> None:
        for partition, offset, key, value in consume(seat):
            os.write(1, f"{member}\t{partition}\t{offset}\t{key.decode()}\t{value.decode()}\n".encode())
            if pace:
                time.sleep(pace)

    threading.excepthook = lambda failure: fail_on(failure.exc_value)
    producers: dict[str, Send] = {}
    for line in sys.stdin:
        verb, *fields = line.rstrip("\n").split("\t")
        if verb == "join":
            threading.Thread(target=run_member, args=(fields[0], Seat(*fields[1:])), daemon=True).start()
        elif verb == "pace":
            pace = int(fields[0]) / 1000
        else:
            topic, key, value = fields
            if topic not in producers:
                producers[topic] = new_producer(topic)
            producers[topic](key.encode(), value.encode())
