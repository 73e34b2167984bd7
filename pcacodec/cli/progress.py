"""Progress on stderr: a bar on a terminal, plain lines elsewhere, and nothing for a job that ends quickly."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pcacodec.cli import messages

SECONDS_BEFORE_BAR = 1.0
SECONDS_BETWEEN_LINES = 5.0


class Progress:
    """Call it with the work done, the total if known, and any text to show beside them."""

    def __init__(self, label: str, unit: str) -> None:
        self.label, self.unit = messages.printable(label), unit
        self.done, self.total, self.note = 0.0, 0.0, ""
        self.started = time.monotonic()
        self._first: tuple[float, float] | None = None

    def __call__(self, done: float, total: float | None = None, note: str = "") -> None:
        self.done, self.total, self.note = done, total or self.total, note
        if self._first is None or done < self._first[1]:
            self._first = (time.monotonic(), done)  # a resumed job does not start from nothing

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def status(self) -> str:
        parts = [self._amount(), self.note, self._time()]
        return ", ".join(part for part in parts if part)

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
    state = Progress(label, unit)
    if messages.verbosity < 0 or not sys.stderr:
        yield state
        return
    finished = threading.Event()
    display = threading.Thread(target=_bar if sys.stderr.isatty() else _lines, args=(state, finished), daemon=True)
    display.start()
    try:
        yield state
    finally:
        finished.set()
        display.join()


def _lines(state: Progress, finished: threading.Event) -> None:
    while not finished.wait(max(SECONDS_BETWEEN_LINES, min(state.elapsed / 10, 60))):
        messages.say(f"{state.label}: {state.status()}")


def _bar(state: Progress, finished: threading.Event) -> None:
    if finished.wait(SECONDS_BEFORE_BAR):
        return
    from rich import progress as rich
    from rich.console import Console

    columns = [
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(bar_width=24),
        rich.TextColumn("{task.fields[status]}", markup=False),
    ]
    console = Console(stderr=True)
    with rich.Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task(state.label, total=None, status="")
        while not finished.wait(0.1):
            bar.update(task, completed=state.done, total=state.total or None, status=state.status(), refresh=True)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
