"""A Dask cluster as an executor."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from pcacodec.errors import MissingExtraError, OptionError, PcacodecError

try:
    import distributed
except ModuleNotFoundError as error:
    raise MissingExtraError("cluster") from error

SECONDS_TO_CONNECT = 10
SECONDS_BETWEEN_COUNTS = 0.5
MOST_TASKS_UNDER_WAY = 4096


@contextmanager
def connect(address: str, on_waiting: Callable[[str, bool], None]) -> Iterator[tuple[Executor, int]]:
    """An executor on the scheduler at `address`, and how many tasks its workers can run at once.

    While the cluster has no worker, its tasks wait. `on_waiting(address, waiting)` hears when that begins and ends.
    """
    try:
        client = distributed.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client, _watching_workers(client, partial(on_waiting, address)):
        executor = _ClusterExecutor(client)
        try:
            yield executor, _wait_for_threads(client)
        except CancelledError as error:
            raise PcacodecError(f"lost the Dask scheduler at {address}") from error
        finally:
            executor.shutdown(wait=False, cancel_futures=True)


def _count_threads(client: distributed.Client) -> int:
    """The threads of all the workers. Raises CancelledError if the scheduler is gone, as its tasks do."""
    try:
        return sum(client.nthreads().values())
    except Exception as error:  # which one depends on how far the client has got with closing
        raise CancelledError from error


def _wait_for_threads(client: distributed.Client) -> int:
    while (threads := _count_threads(client)) == 0:
        time.sleep(SECONDS_BETWEEN_COUNTS)
    return threads


@contextmanager
def _watching_workers(client: distributed.Client, on_waiting: Callable[[bool], None]) -> Iterator[None]:
    stopped = threading.Event()

    def watch() -> None:
        was_waiting = False
        with suppress(CancelledError):
            while not stopped.wait(SECONDS_BETWEEN_COUNTS):
                waiting = _count_threads(client) == 0
                if waiting != was_waiting:
                    on_waiting(waiting)
                was_waiting = waiting

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


class _ClusterExecutor(ThreadPoolExecutor):
    """A thread waits for each task. Dask's own executor never ends a future if its scheduler dies during the fetch."""

    def __init__(self, client: distributed.Client) -> None:
        super().__init__(MOST_TASKS_UNDER_WAY)  # threads start only as they are needed
        self.client = client

    def submit(self, task: Any, /, *args: Any, **kwargs: Any) -> Future:
        return super().submit(self._run, partial(task, *args, **kwargs))

    def _run(self, task: Callable[[], Any]) -> Any:
        try:
            return self.client.submit(task, pure=False).result()
        except distributed.KilledWorker as error:
            raise PcacodecError("each worker that took the task died: they may need more memory") from error
        except Exception as error:
            if self.client.status != "running":
                raise CancelledError from error
            raise
