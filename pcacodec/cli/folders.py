"""What a job on a folder has to do: a task for each file, in a mirrored tree."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcacodec.cli import messages
from pcacodec.cli.jobs import Job
from pcacodec.cli.outcome import Outcome
from pcacodec.errors import InputError, OutputError, PcacodecError
from pcacodec.system.output import check_output, is_device


@dataclass(frozen=True)
class FileTask:
    job: Job
    source: Path
    target: Path
    force: bool
    size: int  # the input's bytes, or 0 if its output is there and only needs checking
    threads: int = 1

    def __call__(self, **how: Any) -> Outcome:
        try:
            return self._run({"threads": self.threads} | how)
        except CancelledError:
            raise  # the cluster is gone
        except Exception as error:  # whatever one file does, the others go on
            return failure(self.source, self.target, error)

    def _run(self, how: dict[str, Any]) -> Outcome:
        started = time.perf_counter()
        if self.target.is_file() and not self.force:
            if summary := self.job.existing(self.source, self.target, **how):
                return Outcome(self.source, self.target, "kept", summary)
            raise OutputError(f"{self.target} was not made from this input with these options: use -f to overwrite it")
        self.target.parent.mkdir(parents=True, exist_ok=True)
        check_output(self.target, self.force, self.source, self.job.geometry)
        summary = self.job.run(self.source, self.target, overwrite=self.force, **how)
        self.job.remember(self.source, self.target, summary)
        return Outcome(self.source, self.target, "written", summary, time.perf_counter() - started)


def failure(source: Path, target: Path | None, error: BaseException) -> Outcome:
    if isinstance(error, BrokenExecutor):
        cause = "the process that worked on it was killed, perhaps for want of memory"
    else:
        cause = messages.describe(error).removeprefix(f"{source}: ")
    return Outcome(source, target, "failed", error=cause)


def plan(job: Job, source: Path, target: Path, force: bool) -> tuple[list[FileTask], list[Outcome]]:
    """The tasks, with missing outputs first, and the files that have failed already."""
    if target.exists() and not target.is_dir():
        raise OutputError(f"{source} is a folder, so {target} must be one too")
    if target.exists() and target.samefile(source):
        raise OutputError(f"{target} is also the input: name another output folder")
    failed: list[Outcome] = []
    names = walk(source, lambda error: failed.append(failure(Path(error.filename), None, error)), skip=target)
    tasks: dict[Path, FileTask] = {}
    for name in _accepted(job, source, names, must_find=not failed):
        try:
            task = _task(job, source, name, target, force)
            if task.target in tasks:
                raise OutputError(f"{task.target} is the output of {tasks[task.target].source} too: rename one")
            tasks[task.target] = task
        except (PcacodecError, OSError) as error:
            failed.append(failure(source / name, None, error))
    return sorted(tasks.values(), key=lambda task: not task.size), failed


def walk(folder: Path, on_error: Callable[[OSError], None] | None = None, skip: Path | None = None) -> list[Path]:
    """The files under `folder`, relative to it and sorted. Links to folders are followed, unless they lead back."""
    skipped = skip.resolve() if skip else None

    def files(relative: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        real = (folder / relative).resolve()
        if real in above or real == skipped:
            return
        try:
            names = sorted(os.listdir(folder / relative))
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)
            return
        # macOS leaves a ._NAME beside each file on drives and in archives; it is no cloud.
        paths = [relative / name for name in names if not name.startswith(("._", ".pcacodec-"))]
        for path in paths:
            yield from files(path, (*above, real)) if os.path.isdir(folder / path) else [path]

    return list(files(Path(), ()))


def _accepted(job: Job, source: Path, names: list[Path], must_find: bool) -> list[Path]:
    accepted = []
    for name in names:
        if not is_device(source / name) and job.accepts(source / name):
            accepted.append(name)
        else:
            messages.detail(f"{source / name}: skipped")
    if must_find and not accepted:
        raise InputError(f"{source} holds no {job.wanted}")
    if skipped := len(names) - len(accepted):
        messages.say(f"skipping {messages.counted(skipped, 'file')} other than {job.wanted}")
    return accepted


def _task(job: Job, source: Path, name: Path, target: Path, force: bool) -> FileTask:
    output = name.with_name(job.output_name(source / name))
    size = (source / name).stat().st_size if force or not (target / output).exists() else 0
    return FileTask(job.for_file(output), source / name, target / output, force, size)
