"""A Dask cluster as an executor."""

import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager

import distributed

from pcacodec.cli import messages
from pcacodec.errors import OptionError, PcacodecError

SECONDS_TO_CONNECT = 10


@contextmanager
def cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on the scheduler at `address`, and how many tasks its workers can run at once."""
    if messages.verbosity < 1:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", "Sending large graph")  # a tile's points are meant to travel
    try:
        client = distributed.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            if not client.nthreads():
                messages.say(f"waiting for a worker to join {address}")
                client.wait_for_workers(1)
            yield client.get_executor(pure=False), sum(client.nthreads().values())
        except distributed.KilledWorker as error:
            raise PcacodecError("a task killed each worker that ran it: the workers may need more memory") from error
        except (CancelledError, distributed.client.ClosedClientError) as error:
            raise PcacodecError(f"lost the Dask scheduler at {address}") from error
