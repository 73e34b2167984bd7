"""Runs a folder's tasks on all cores or on a cluster, under one progress display."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from pcacodec.cli.folders import FileTask, failure
from pcacodec.cli.outcome import Outcome, announce
from pcacodec.cli.progress import Progress, progress
from pcacodec.system.processes import finished, in_processes

FILES_QUEUED_ON_CLUSTER = 128  # beyond two a worker, for workers that join later


def run_batch(label: str, tasks: list[FileTask], threads: int, cluster: Executor | None) -> list[Outcome]:
    shared, alone = _split(tasks, threads, cluster is not None)
    with _side_by_side(shared, threads, cluster) as results, progress(label) as display:
        tally = _Tally(tasks, display)
        for task, outcome in results:
            tally.add(task, outcome)
        for task in alone:
            tally.add(task, task(threads=threads, executor=cluster, progress=partial(tally.show, task)))
    return tally.outcomes


def _split(tasks: list[FileTask], threads: int, on_cluster: bool) -> tuple[list[FileTask], list[FileTask]]:
    """Most files run side by side. One that would keep the others waiting runs alone, with its tiles side by side."""
    if not on_cluster and (threads == 1 or len(tasks) == 1):
        return [], tasks
    share = sum(task.size for task in tasks) / threads
    shared: list[FileTask] = []
    alone: list[FileTask] = []
    for task in tasks:
        is_large = task.size > max(share, task.job.large_bytes)
        # torch spreads one file over all cores, or the GPU, and takes gigabytes to do so.
        (alone if is_large or (not on_cluster and task.job.uses_torch(task.source)) else shared).append(task)
    return shared, alone


@contextmanager
def _side_by_side(
    tasks: list[FileTask], threads: int, cluster: Executor | None
) -> Iterator[Iterable[tuple[FileTask, Outcome]]]:
    if not tasks:
        yield ()
    elif cluster:
        yield map(_outcome, finished(cluster, deque(tasks), 2 * threads + FILES_QUEUED_ON_CLUSTER))
    else:
        count = min(threads, len(tasks))
        with in_processes([replace(task, threads=threads // count) for task in tasks], count) as results:
            yield map(_outcome, results)


def _outcome(result: tuple[FileTask, Future]) -> tuple[FileTask, Outcome]:
    task, future = result
    error = future.exception()
    if isinstance(error, CancelledError):
        raise error
    return task, failure(task.source, task.target, error) if error else future.result()


class _Tally:
    """Progress counts input bytes, so that the time left holds for files of any mix of sizes."""

    def __init__(self, tasks: list[FileTask], display: Progress) -> None:
        self.outcomes: list[Outcome] = []
        self.files, self.display = len(tasks), display
        self.points = self.bytes = 0
        display(0, sum(task.size for task in tasks), f"0 of {self.files:,} files")

    def add(self, task: FileTask, outcome: Outcome) -> None:
        announce(outcome, in_folder=True)
        self.outcomes.append(outcome)
        self.bytes += task.size
        self.points += outcome.summary.points if outcome.summary and outcome.status == "written" else 0
        self.show(task, 0, 1)

    def show(self, running: FileTask, points: int, total: int) -> None:
        speed = (self.points + points) / self.display.elapsed
        note = f"{len(self.outcomes):,} of {self.files:,} files, {speed:,.0f} points/s"
        self.display(self.bytes + running.size * points / max(total, 1), note=note)
