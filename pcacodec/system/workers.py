"""Running tile tasks in order, on threads or on an executor that the caller brings."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np

from pcacodec.errors import OptionError

T = TypeVar("T")
Progress = Callable[[int, int], None]


def available_cores() -> int:
    """The cores that this process may use, within a container's CPU quota: each thread takes a tile's memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:  # "max" means no quota
        quota, period = map(int, file.read().split())
        return min(cores, math.ceil(quota / period))
    return cores


class Workers:
    """A context in which tasks run. Leaving it drops the tasks that have not begun, and waits for none."""

    def __init__(self, threads: int | None = None, executor: Executor | None = None) -> None:
        if threads is not None and threads < 0:
            raise OptionError("the number of threads cannot be negative")
        self.threads, self.remote = threads or available_cores(), executor is not None
        self.executor = executor or ThreadPoolExecutor(self.threads)
        self.pending: deque[Future] = deque()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        for future in self.pending:
            future.cancel()
        if not self.remote:
            self.executor.shutdown(wait=False)

    def has_spare_threads(self, tasks: int) -> bool:
        return not self.remote and tasks < self.threads

    def run(self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        """The tasks' results, in order. Few are under way at once, which bounds the memory."""
        for task in tasks:
            self.pending.append(self.executor.submit(partial(quietly, task)))
            if len(self.pending) > self.threads + self.threads // 2:
                yield self.pending.popleft().result()
        while self.pending:
            yield self.pending.popleft().result()


def beside(task: Callable[[], T], spare_thread: bool) -> Callable[[], T]:
    """Starts the task now if there is a thread to spare. Calling what is returned gives its result."""
    if not spare_thread:
        return task
    pool = ThreadPoolExecutor(1)
    future = pool.submit(quietly, task)
    pool.shutdown(wait=False)
    return future.result


def quietly(task: Callable[[], T]) -> T:
    """NaN, infinity and overflow are ordinary data to the codec, and each thread has its own warning state."""
    with np.errstate(all="ignore"):
        return task()
