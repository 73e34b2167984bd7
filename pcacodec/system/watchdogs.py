"""Two ways in which a process hangs at its limit on memory, and a watchdog for each. Both use SIGALRM."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pcacodec.system.address_space import LARGEST_HIDDEN_REQUEST, is_near_limit

SECONDS_BETWEEN_CHECKS = 1.0
LEAST_WORKING_ROOM = 1 << 20  # Python asks for memory in pieces of up to this many bytes
# Places in /proc/PID/stat, counted from the field after the program's name.
PAGE_FAULTS, USER_TICKS, SYSTEM_TICKS = 7, 11, 12
LEAST_BUSY_TICKS = 5


def exit_when_starved() -> None:
    """With next to no room left, Python may wait for ever for a new thread that could not run its first line."""

    def check() -> None:
        with suppress(MemoryError):
            if not is_near_limit(LEAST_WORKING_ROOM):
                return
        os._exit(1)

    _repeat(check)


def abort_when_spinning(child: int) -> None:
    """Some releases of OpenBLAS ask for a refused buffer again and again, where no Python code can stop them.

    Seen from outside, the process is near its limit and busy with system calls, yet touches no new page and no file.
    """
    before: _Usage | None = None

    def check() -> None:
        nonlocal before
        with suppress(OSError):  # the child has just ended
            now = _usage(child)
            if before and _is_spinning(before, now) and is_near_limit(LARGEST_HIDDEN_REQUEST, child):
                os.kill(child, signal.SIGABRT)
            before = now

    _repeat(check)


def stop_watchdog() -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)


class _Usage(NamedTuple):
    page_faults: int
    user_ticks: int
    system_ticks: int
    file_traffic: bytes


def _usage(process: int) -> _Usage:
    fields = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    traffic = b""
    with suppress(FileNotFoundError):  # not every kernel counts it
        traffic = Path(f"/proc/{process}/io").read_bytes()
    return _Usage(int(fields[PAGE_FAULTS]), int(fields[USER_TICKS]), int(fields[SYSTEM_TICKS]), traffic)


def _is_spinning(before: _Usage, now: _Usage) -> bool:
    if now.page_faults != before.page_faults or now.file_traffic != before.file_traffic:
        return False
    in_program = now.user_ticks - before.user_ticks
    in_system = now.system_ticks - before.system_ticks
    return in_system >= max(in_program / 2, LEAST_BUSY_TICKS)


def _repeat(check: Callable[[], None]) -> None:
    signal.signal(signal.SIGALRM, lambda _number, _frame: check())
    signal.setitimer(signal.ITIMER_REAL, SECONDS_BETWEEN_CHECKS, SECONDS_BETWEEN_CHECKS)
