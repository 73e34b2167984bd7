"""Signals that ask a program to stop become an exception, so that `finally` blocks remove what is unfinished."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
SECONDS_OF_GRACE = 1.0  # one signal often arrives twice: sent to the process, and to its group
SIGNAL_STATUS_BASE = 128  # shells report a death by signal N as this plus N


class Interrupted(BaseException):
    """Unlike KeyboardInterrupt, click lets it pass without printing."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number
        self.exit_status = SIGNAL_STATUS_BASE + number
        self.time = time.monotonic()


@contextmanager
def raise_on_signals() -> Iterator[None]:
    """The first signal raises, and a later one ends the process. Ignored signals, as under nohup, stay ignored."""
    first: Interrupted | None = None

    def stop(number: int, _frame: object) -> None:
        nonlocal first
        if first is None:
            first = Interrupted(number)
            raise first
        if time.monotonic() - first.time > SECONDS_OF_GRACE:
            os._exit(SIGNAL_STATUS_BASE + number)

    heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    old_handlers = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        if first is not None:
            raise first  # an import or a compiled library may have made another error of it
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
