"""Running spans or groups side by side. Their tasks are long, so they tell of each frame, and can be stopped."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Generic, TypeVar

from pcacodec.system.floats import standard_floats
from pcacodec.system.workers import Progress, thread_count

Result = TypeVar("Result")
SECONDS_BETWEEN_REPORTS = 0.1


class Pace:
    """What a task and its caller tell each other between frames. A task in another process has only a copy."""

    def __init__(self) -> None:
        self.threads = 1  # that the next frame may use
        self.frames_done = 0
        self.is_stopped = False

    def advance(self, frames: int = 1) -> None:
        if self.is_stopped:
            raise CancelledError
        self.frames_done += frames


class SequenceWorkers(Generic[Result]):
    """Gives the results in the order of the tasks. `progress` hears of frames, on the calling thread."""

    def __init__(self, threads: int | None, executor: Executor | None, progress: Progress | None, total: int) -> None:
        self._threads, self._is_local = thread_count(threads), executor is None
        self._executor = executor or ThreadPoolExecutor(self._threads)
        self._progress, self._total, self._done = progress, total, 0
        self._pending: deque[tuple[Future[Result], Pace, int]] = deque()

    def submit(self, task: Callable[[Pace], Result], frames: int) -> Iterator[Result]:
        """Starts a task. Gives the results that are ready, and waits for more while all the workers are busy."""
        pace = Pace()
        self._pending.append((self._executor.submit(partial(_run, task, pace)), pace, frames))
        while self._pending and (self._pending[0][0].done() or len(self._pending) > self._threads):
            yield self._next_result()

    def finish(self) -> Iterator[Result]:
        while self._pending:
            yield self._next_result()

    def close(self) -> None:
        """Local tasks end with the frame that they are at. It does not wait for that."""
        for future, pace, _ in self._pending:
            future.cancel()
            pace.is_stopped = True
        if self._is_local:
            self._executor.shutdown(wait=False)

    def _next_result(self) -> Result:
        future, _, frames = self._pending[0]
        while not future.done():
            self._share_threads()
            self._report()
            wait([future], SECONDS_BETWEEN_REPORTS)
        self._pending.popleft()
        self._done += frames
        self._report()
        return future.result()

    def _share_threads(self) -> None:
        """Threads that have no task of their own help within the frames of the others."""
        paces = [pace for future, pace, _ in self._pending if not future.done()]
        for pace in paces if self._is_local else ():
            pace.threads = max(self._threads // len(paces), 1)

    def _report(self) -> None:
        if self._progress:
            self._progress(self._done + sum(pace.frames_done for _, pace, _ in self._pending), self._total)


def _run(task: Callable[[Pace], Result], pace: Pace) -> Result:
    with standard_floats():
        return task(pace)
