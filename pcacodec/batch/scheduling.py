"""Runs a folder's tasks on this machine's cores, or on an executor that the caller brings."""

from concurrent.futures import CancelledError, Executor, Future
from contextlib import closing
from dataclasses import replace
from functools import partial

from pcacodec.batch.observer import Observer, Tally
from pcacodec.batch.outcome import Outcome, failure
from pcacodec.batch.task import FileTask
from pcacodec.system.processes import ProcessDied, ProcessPool
from pcacodec.system.workers import as_finished

TASKS_PER_WORKER = 2  # one that runs, and one that is ready
SPARE_TASKS_ON_CLUSTER = 128  # for workers that join later


def run_tasks(
    tasks: list[FileTask], threads: int, executor: Executor | None, observer: Observer, may_fork: bool
) -> list[Outcome]:
    """Most files run side by side. The others then run alone, each with its tiles side by side."""
    side_by_side, alone = _split(tasks, threads, is_local=executor is None)
    ledger = _Ledger(tasks, observer)
    if executor is not None:
        _run_on_executor(side_by_side, threads, executor, ledger)
    elif side_by_side:
        _run_in_processes(side_by_side, threads, may_fork, ledger)
    for task in alone:
        ledger.add(task, task(threads=threads, executor=executor, progress=partial(ledger.show_part, task)))
    return ledger.outcomes


class _Ledger:
    """Collects the outcomes, and keeps the observer informed."""

    def __init__(self, tasks: list[FileTask], observer: Observer) -> None:
        self.observer = observer
        self.outcomes: list[Outcome] = []
        self.total_files = len(tasks)
        self.total_bytes = sum(task.size for task in tasks)
        self.bytes = 0
        self.points = 0

    def add(self, task: FileTask, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.bytes += task.size
        if outcome.status == "written" and outcome.summary:
            self.points += outcome.summary.points
        self.observer.finished(outcome)
        self.show()

    def show(self, more_bytes: int = 0, more_points: int = 0) -> None:
        files = len(self.outcomes)
        tally = Tally(files, self.total_files, self.bytes + more_bytes, self.total_bytes, self.points + more_points)
        self.observer.advanced(tally)

    def show_part(self, running: FileTask, points: int, total_points: int) -> None:
        self.show(running.size * points // max(total_points, 1), points)


def _split(tasks: list[FileTask], threads: int, is_local: bool) -> tuple[list[FileTask], list[FileTask]]:
    """The tasks to run side by side, and those to run alone."""
    if is_local and (threads == 1 or len(tasks) == 1):
        return [], tasks
    bytes_per_thread = sum(task.size for task in tasks) / threads
    side_by_side, alone = [], []
    for task in tasks:
        would_finish_late = task.size > max(bytes_per_thread, task.job.large_bytes)
        # torch spreads one file over all cores, or the GPU, and takes gigabytes to do so.
        if would_finish_late or (is_local and task.job.uses_torch(task.source)):
            alone.append(task)
        else:
            side_by_side.append(task)
    return side_by_side, alone


def _run_on_executor(tasks: list[FileTask], threads: int, executor: Executor, ledger: _Ledger) -> None:
    ledger.show()
    with closing(as_finished(executor, tasks, TASKS_PER_WORKER * threads + SPARE_TASKS_ON_CLUSTER)) as results:
        for task, future in results:
            ledger.add(task, _outcome(task, future))


def _run_in_processes(tasks: list[FileTask], threads: int, may_fork: bool, ledger: _Ledger) -> None:
    """A file whose process died may only have met a shortage of memory, so it is tried again by itself."""
    processes = min(threads, len(tasks))
    tasks = [replace(task, threads=threads // processes) for task in tasks]
    to_retry = []
    with ProcessPool(processes, may_fork) as pool:
        ledger.show()
        for task, future in as_finished(pool, tasks, TASKS_PER_WORKER * processes):
            if isinstance(future.exception(), ProcessDied):
                to_retry.append(task)
            else:
                ledger.add(task, _outcome(task, future))
    for task in to_retry:
        with ProcessPool(1, may_fork=False) as pool:
            ledger.add(task, _outcome(task, pool.submit(task)))


def _outcome(task: FileTask, future: Future[Outcome]) -> Outcome:
    error = future.exception()
    if isinstance(error, CancelledError):
        raise error  # the cluster is gone
    return failure(task.source, task.target, error) if error else future.result()
