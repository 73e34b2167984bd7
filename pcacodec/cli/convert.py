"""What `encode` and `decode` share: runs a job on a file, a pipe or a folder, here or on a cluster."""

import logging
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pcacodec.batch.execution import Execution
from pcacodec.batch.jobs import Job
from pcacodec.cli import messages, options
from pcacodec.cli.progress import Progress, progress
from pcacodec.cli.summary_line import settings_line, summary_line
from pcacodec.errors import OptionError
from pcacodec.summary import Summary
from pcacodec.system.output import Target, check_output, is_same_file


def convert(
    kind: type[Job],
    source: str,
    target: str,
    force: bool,
    threads: int,
    scheduler: str | None,
    report: str | None,
    **job_options: Any,
) -> None:
    """Takes all of a command's arguments. Those that it does not name go to the API under their own names."""
    job = kind(**job_options)
    execution = execution_of(force, threads, scheduler, report)
    if source != "-" and os.path.isdir(source):
        _convert_folder(job, source, target, execution)
        return
    target = _file_name(job, source, target)
    job = job.for_output(Path(Path(target).name))
    output = output_of(target, text=bool(job.options.get("ascii")))
    check_output(output, execution.overwrite, options.input_of(source), job.geometry)
    run_one(job.run, job.activity, source, target, output, execution, summary_line, job.geometry)


def execution_of(force: bool, threads: int, scheduler: str | None, report: str | None) -> Execution:
    if scheduler and messages.verbosity < messages.VERBOSE:
        logging.disable()  # Dask logs at length what we say in one line
        warnings.filterwarnings("ignore", module="distributed")
    return Execution(force, threads, options.stdout(text=True) if report == "-" else report, scheduler, may_fork=True)


def output_of(name: str, text: bool = False) -> Target:
    return options.stdout(text) if name == "-" else Path(name)


def run_one(
    run: Callable[..., Summary],
    activity: str,
    source: str,
    target: str,
    output: Target,
    execution: Execution,
    wording: Callable[[Summary], str],
    geometry: Path | None = None,
) -> None:
    """Runs one conversion with its progress on display, and then tells and reports what came of it."""
    started, report = time.perf_counter(), None
    if execution.report is not None:
        from pcacodec.batch.report import Report

        if is_same_file(execution.report, output):
            raise OptionError("the report and the output would go to the same place: name a file for one")
        files = [Path(source), Path(target), *filter(None, [geometry])]
        report = Report(execution.report, execution.overwrite, files, messages.with_flags)
    with (
        options.named_input(source) as data,
        progress(f"{activity} {Path(source).name}") as update,
        execution.connect(update.workers_changed) as (executor, threads),
    ):
        summary = run(data, output, overwrite=execution.overwrite, threads=threads, executor=executor, progress=update)
    seconds = time.perf_counter() - started
    for note in summary.notes:
        messages.say(f"note: {note}")
    messages.detail(f"{settings_line(summary)}, {seconds:.2f} s")
    messages.say(f"{Path(source)} -> {Path(target)}: {wording(summary)}")
    if report:
        from pcacodec.batch.outcome import Outcome

        report.write([Outcome(Path(source), Path(target), "written", summary, seconds)])


def _file_name(job: Job, source: str, target: str) -> str:
    """As with cp, a file goes into OUT if that is a folder."""
    is_folder = target != "-" and (os.path.isdir(target) or target.endswith(("/", os.sep)))
    if not is_folder:
        return target
    if source == "-":
        raise OptionError(f"stdin has no name to give to a file in {target}: name the output")
    return os.path.join(target, job.output_name(Path(source)))


def _convert_folder(job: Job, source: str, target: str, execution: Execution) -> None:
    from pcacodec.batch.folders import convert_folder
    from pcacodec.cli.folder_display import FolderDisplay, conclude

    if target == "-":
        raise OptionError(f"{source} is a folder, which cannot go to stdout: name an output folder")
    with Progress(job.activity) as display:
        outcomes = convert_folder(job, Path(source), Path(target), execution, FolderDisplay(display))
    conclude(outcomes, display.elapsed)
    if any(outcome.status == "failed" for outcome in outcomes):
        sys.exit(1)
