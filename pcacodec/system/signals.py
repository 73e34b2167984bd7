"""Requests to stop become an exception, so that `finally` blocks remove what is unfinished."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

REQUESTS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
SECONDS_OF_GRACE = 1.0  # one request often arrives twice: sent to the process, and to its group


class Interrupted(BaseException):
    """Holds the signal's number. Unlike KeyboardInterrupt, click lets it pass without printing."""


@contextmanager
def raise_on_signals() -> Iterator[None]:
    """The first request raises, and a later one ends the process. Ignored signals, as under nohup, stay ignored."""
    heard: list[tuple[int, float]] = []

    def stop(number: int, _frame: object) -> None:
        if not heard:
            heard.append((number, time.monotonic()))
            raise Interrupted(number)
        if time.monotonic() - heard[0][1] > SECONDS_OF_GRACE:
            os._exit(128 + number)

    before = {each: signal.signal(each, stop) for each in REQUESTS if signal.getsignal(each) != signal.SIG_IGN}
    try:
        yield
    finally:
        if heard:
            raise Interrupted(heard[0][0])  # an import or a compiled library may have made another error of it
        for number, handler in before.items():
            signal.signal(number, handler)
