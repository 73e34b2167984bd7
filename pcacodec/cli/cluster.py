"""A Dask cluster as an executor."""

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import distributed

from pcacodec.cli import messages
from pcacodec.errors import OptionError, PcacodecError

SECONDS_TO_CONNECT = 10


@contextmanager
def cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on the scheduler at `address`, and how many tasks its workers can run at once."""
    if messages.verbosity < 1:
        logging.disable()
        warnings.filterwarnings("ignore", module="distributed")
    try:
        client = distributed.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            messages.say(f"waiting for a worker to join {address}")
            client.wait_for_workers(1)
        executor = _OnCluster(client)
        try:
            yield executor, max(1, sum(client.nthreads().values()))
        except CancelledError as error:
            raise PcacodecError(f"lost the Dask scheduler at {address}") from error
        finally:
            executor.shutdown(wait=False, cancel_futures=True)


class _OnCluster(ThreadPoolExecutor):
    """A thread waits for each task. Dask's own executor never ends a future if its scheduler dies during the fetch."""

    def __init__(self, client: distributed.Client) -> None:
        super().__init__(max_workers=4096)  # started only as needed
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
