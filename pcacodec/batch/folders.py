"""Converting a folder with one call. docs/batch.md describes it."""

import os
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from pcacodec.batch.execution import Execution
from pcacodec.batch.jobs import Decoding, Encoding, Job
from pcacodec.batch.observer import Observer, Tally
from pcacodec.batch.outcome import Outcome
from pcacodec.batch.plan import plan_folder
from pcacodec.batch.report import Report
from pcacodec.batch.scheduling import run_tasks
from pcacodec.batch.task import FileTask
from pcacodec.errors import OutputError
from pcacodec.system.disk import sync_folder
from pcacodec.system.output import Target
from pcacodec.system.workers import Progress


def encode_folder(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    threads: int | None = None,
    report: Target | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Outcome]:
    """Encodes every cloud under `source` into the same tree under `target`. `options` are those of `encode_file`.

    A file that fails stops no other and raises nothing: look at each outcome's `status`.
    """
    execution = Execution(overwrite, threads, report, scheduler, executor)
    return convert_folder(Encoding(**options), Path(source), Path(target), execution, _ProgressObserver(progress))


def decode_folder(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    threads: int | None = None,
    report: Target | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Outcome]:
    """As `encode_folder`, for every stream under `source`. `options` are those of `decode_file`."""
    execution = Execution(overwrite, threads, report, scheduler, executor)
    return convert_folder(Decoding(**options), Path(source), Path(target), execution, _ProgressObserver(progress))


def convert_folder(job: Job, source: Path, target: Path, execution: Execution, observer: Observer) -> list[Outcome]:
    """The outcomes, sorted by input."""
    if not execution.is_local:
        source, target = source.absolute(), target.absolute()  # workers have working folders of their own
    plan = plan_folder(job, source, target, execution.overwrite)
    observer.skipped(plan.skipped, job.wanted)
    with execution.connect(observer.workers_changed) as (executor, threads):
        if execution.is_local:
            job.check_model()
        _make_folder(target)
        report = None
        if execution.report is not None:
            report = Report(execution.report, execution.overwrite, _files_of(plan.tasks), observer.reword)
        for outcome in plan.failed:
            observer.finished(outcome)
        outcomes = plan.failed + run_tasks(plan.tasks, threads, executor, observer, execution.may_fork)
    _sync_folders(outcomes)
    outcomes.sort(key=lambda outcome: outcome.source)
    if report:
        report.write(outcomes)
    return outcomes


class _ProgressObserver(Observer):
    def __init__(self, progress: Progress | None) -> None:
        self.progress = progress

    def advanced(self, tally: Tally) -> None:
        if self.progress:
            self.progress(tally.bytes, tally.total_bytes)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error


def _files_of(tasks: list[FileTask]) -> list[Path]:
    return [path for task in tasks for path in (task.source, task.job.geometry, task.target) if path]


def _sync_folders(outcomes: list[Outcome]) -> None:
    """Puts the outputs' names on the disk, and those of the folders above them, which may be new too."""
    outputs = [outcome.target for outcome in outcomes if outcome.target and outcome.status != "failed"]
    for folder in {folder for output in outputs for folder in output.parents}:
        sync_folder(folder)
