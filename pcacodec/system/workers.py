"""Running tasks on threads, or on an executor that the caller brings."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pcacodec.errors import OptionError
from pcacodec.system.floats import standard_floats

Result = TypeVar("Result")
Task = TypeVar("Task", bound=Callable[[], Any])
Progress = Callable[[int, int], None]  # is told the work done, and the total

_core_limit: ContextVar[int | None] = ContextVar("core_limit", default=None)


def available_cores() -> int:
    """The cores that this process may use, within a container's CPU quota: each thread takes a tile's memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:  # "max" means no quota
        quota, period = map(int, file.read().split())
        return min(cores, math.ceil(quota / period))
    return cores


def allowed_cores() -> int:
    """The available cores, but no more than the threads of the `Workers` whose context this is."""
    cores = available_cores()
    return min(cores, _core_limit.get() or cores)


def thread_count(threads: int | None) -> int:
    """What a `threads` argument asks for. None and 0 mean all cores."""
    if threads is not None and threads < 0:
        raise OptionError("`threads` cannot be negative")
    return threads or available_cores()


class Workers:
    """A context in which tile tasks run. Leaving it drops the tasks that have not begun, and waits for none."""

    def __init__(self, threads: int | None = None, executor: Executor | None = None) -> None:
        self.threads = thread_count(threads)
        self.is_local = executor is None
        self.executor = executor or ThreadPoolExecutor(self.threads)
        self.pending: deque[Future] = deque()

    def __enter__(self) -> "Workers":
        self._outer_limit = _core_limit.set(self.threads)
        return self

    def __exit__(self, *_: object) -> None:
        _core_limit.reset(self._outer_limit)
        for future in self.pending:
            future.cancel()
        if self.is_local:
            self.executor.shutdown(wait=False)

    def has_spare_threads(self, tasks: int) -> bool:
        return self.is_local and tasks < self.threads

    def run(self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """The tasks' results, in order."""
        # Half as many again keep the threads busy behind a slow task. More would only take memory.
        most_pending = self.threads + self.threads // 2
        for task in tasks:
            self.pending.append(self.executor.submit(partial(_with_standard_floats, task)))
            if len(self.pending) > most_pending:
                yield self.pending.popleft().result()
        while self.pending:
            yield self.pending.popleft().result()


def in_background(task: Callable[[], Result], spare_thread: bool) -> Callable[[], Result]:
    """Starts the task now if there is a thread to spare. Calling what is returned gives its result either way."""
    if not spare_thread:
        return task
    pool = ThreadPoolExecutor(1)
    future = pool.submit(_with_standard_floats, task)
    pool.shutdown(wait=False)
    return future.result


def as_finished(executor: Executor, tasks: Iterable[Task], window: int) -> Generator[tuple[Task, Future], None, None]:
    """Each task with its future as it ends, with at most `window` submitted. Closing it cancels those not begun."""
    waiting = iter(tasks)
    submitted: dict[Future, Task] = {}
    try:
        while True:
            for task in islice(waiting, window - len(submitted)):
                submitted[executor.submit(task)] = task
            if not submitted:
                return
            for future in wait(submitted, return_when=FIRST_COMPLETED).done:
                yield submitted.pop(future), future
    finally:
        for future in submitted:
            future.cancel()


def _with_standard_floats(task: Callable[[], Result]) -> Result:
    """Each thread has its own rules for floats."""
    with standard_floats():
        return task()
