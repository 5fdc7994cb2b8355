"""Serves the commands of a transactional producer. transact.go has the protocol."""

import sys
from collections.abc import Callable


def obey(known: dict[str, Callable[..., object]], refusal: type[Exception]) -> None:
    for line in sys.stdin:
        name, *arguments = line.split()
        try:
            known[name](*arguments)
            print("ok", flush=True)
        except refusal as error:
            print("error", repr(error), flush=True)
