"""Progress on stderr: a bar on a terminal, plain lines elsewhere, and nothing for a job that ends quickly."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pcacodec.cli import messages

SECONDS_BEFORE_BAR = 1.0
SECONDS_BETWEEN_FRAMES = 0.1
SECONDS_BETWEEN_LINES = 5.0  # at first; lines then thin out, so that a long job's log stays short
MOST_SECONDS_BETWEEN_LINES = 60.0
BAR_WIDTH = 24


class Progress:
    """Call it with the work done, the total if known, and any text to show beside them.

    It is on display from `show` until its context ends.
    """

    def __init__(self, label: str, unit: str = "") -> None:
        self.label, self.unit = messages.printable(label), unit
        self.done, self.total, self.note = 0.0, 0.0, ""
        self.started = time.monotonic()
        self._is_waiting = False
        self._first: tuple[float, float] | None = None  # a time, and the work done then: the basis of the estimate
        self._finished = threading.Event()
        self._display: threading.Thread | None = None

    def __call__(self, done: float, total: float | None = None, note: str = "") -> None:
        self.done, self.total, self.note = done, total or self.total, note
        if self._first is None or done < self._first[1]:
            self._first = (time.monotonic(), done)  # a resumed job does not start from nothing

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        if self._display:
            self._display.join()

    def show(self) -> None:
        if self._display or messages.verbosity <= messages.QUIET or not sys.stderr:
            return
        draw = _bar if sys.stderr.isatty() else _lines
        display = threading.Thread(target=draw, args=(self, self._finished), daemon=True)
        display.start()
        self._display = display

    def workers_changed(self, address: str, waiting: bool) -> None:
        """While a cluster has no worker there is no time to estimate, and afterwards the estimate starts afresh."""
        self._is_waiting = waiting
        self._first = None
        if waiting:
            messages.say(f"waiting for a worker to join {address}")

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def status(self) -> str:
        details = ["waiting for a worker"] if self._is_waiting else [self.note, self._time()]
        return ", ".join(part for part in (self._amount(), *details) if part)

    def _amount(self) -> str:
        if not self.total:
            return ""
        return f"{self.done:,.0f} of {self.total:,.0f} {self.unit}" if self.unit else f"{self.done / self.total:.0%}"

    def _time(self) -> str:
        since, done_then = self._first or (self.started, self.done)
        if done_then < self.done <= self.total:
            left = (time.monotonic() - since) * (self.total - self.done) / (self.done - done_then)
            return f"{_clock(left)} left"
        return f"{_clock(self.elapsed)} so far"


@contextmanager
def progress(label: str, unit: str = "") -> Iterator[Progress]:
    """Shows the progress reported within the block: as a count of `unit`, or else as a percentage."""
    with Progress(label, unit) as state:
        state.show()
        yield state


def _lines(state: Progress, finished: threading.Event) -> None:
    while not finished.wait(max(SECONDS_BETWEEN_LINES, min(state.elapsed / 10, MOST_SECONDS_BETWEEN_LINES))):
        messages.say(f"{state.label}: {state.status()}")


def _bar(state: Progress, finished: threading.Event) -> None:
    if finished.wait(SECONDS_BEFORE_BAR):
        return
    from rich import progress as rich
    from rich.console import Console

    columns = [
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(bar_width=BAR_WIDTH),
        rich.TextColumn("{task.fields[status]}", markup=False),
    ]
    console = Console(stderr=True)
    with rich.Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task(state.label, total=None, status="")
        while not finished.wait(SECONDS_BETWEEN_FRAMES):
            bar.update(task, completed=state.done, total=state.total or None, status=state.status(), refresh=True)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
