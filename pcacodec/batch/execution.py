"""Where and how a job runs. None of it changes the bytes that the job writes."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from pcacodec.errors import OptionError
from pcacodec.system.output import Target
from pcacodec.system.workers import thread_count


@dataclass(frozen=True)
class Execution:
    overwrite: bool
    threads: int | None
    report: Target | None
    scheduler: str | None
    executor: Executor | None = None
    may_fork: bool = False  # only a program that knows that it has no other threads may allow it

    def __post_init__(self) -> None:
        if self.scheduler and self.executor is not None:
            raise OptionError("`scheduler` and `executor` exclude each other")

    @property
    def is_local(self) -> bool:
        return not self.scheduler and self.executor is None

    def connect(self, on_waiting: Callable[[str, bool], None]) -> AbstractContextManager[tuple[Executor | None, int]]:
        """The executor, or None for this machine, and how many tasks can run at once."""
        if not self.scheduler:
            return nullcontext((self.executor, thread_count(self.threads)))
        from pcacodec.batch import cluster

        return cluster.connect(self.scheduler, on_waiting)
