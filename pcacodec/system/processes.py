"""Tasks in processes on this machine. Small files spend much of their time in Python, which threads cannot share."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from pcacodec.system.signals import REQUESTS, Interrupted, raise_on_signals

Task = TypeVar("Task", bound=Callable[[], Any])


def finished(executor: Executor, waiting: deque[Task], window: int) -> Iterator[tuple[Task, Future]]:
    """Each task with its future as it ends, `window` at a time. If the executor breaks, the rest stay waiting."""
    running: dict[Future, Task] = {}
    while True:
        with suppress(BrokenExecutor):
            while waiting and len(running) < window:
                future = executor.submit(waiting[0])
                running[future] = waiting.popleft()
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future


@contextmanager
def in_processes(tasks: list[Task], count: int) -> Iterator[Iterator[tuple[Task, Future]]]:
    """Like `finished`, but a process that dies costs no task but its own. Enter it before starting any thread."""
    with _pool(count, "fork" if sys.platform == "linux" else "spawn") as pool:
        pool.submit(int)  # forks now
        with closing(_surviving(pool, deque(tasks), count)) as results:
            yield results


def _surviving(pool: Executor, waiting: deque[Task], count: int) -> Generator[tuple[Task, Future], None, None]:
    suspects = []
    for task, future in finished(pool, waiting, 2 * count):
        if isinstance(future.exception(), BrokenExecutor):
            suspects.append(task)
        else:
            yield task, future
    for task in suspects:
        with _pool(1, "spawn") as alone:
            yield from finished(alone, deque([task]), 1)
    if waiting:
        with _pool(count, "spawn") as fresh:
            yield from _surviving(fresh, waiting, count)


class _Pool(ProcessPoolExecutor):
    def submit(self, task: Any, /, *args: Any, **kwargs: Any) -> Future:
        return super().submit(_until_stopped, partial(task, *args, **kwargs))


@contextmanager
def _pool(count: int, method: str) -> Iterator[Executor]:
    with _Pool(count, multiprocessing.get_context(method), initializer=_start) as pool:
        try:
            yield pool
        except BaseException:
            for child in multiprocessing.active_children():
                child.terminate()
            raise


def _start() -> None:
    os.environ["RAYON_NUM_THREADS"] = "1"  # or each process starts a thread a core for LAZ
    for number in REQUESTS:  # the parent hears Ctrl-C too, and passes it on as SIGTERM
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _until_stopped(task: Callable[[], Any]) -> Any:
    """An idle process may die at once; a busy one first removes what it was writing."""
    try:
        with raise_on_signals():
            return task()
    except Interrupted:
        os._exit(1)
