"""What a job on a folder has to do: a task for each file, in a mirrored tree."""

import stat
from pathlib import Path
from typing import NamedTuple

from pcacodec.batch.jobs import Job
from pcacodec.batch.outcome import Outcome, failure
from pcacodec.batch.task import FileTask
from pcacodec.errors import InputError, OutputError, PcacodecError
from pcacodec.system.folders import walk
from pcacodec.system.output import is_device


class Plan(NamedTuple):
    tasks: list[FileTask]  # those whose output is missing come first
    failed: list[Outcome]  # files and folders that could not even be planned
    skipped: list[Path]  # files of other kinds


def plan_folder(job: Job, source: Path, target: Path, overwrite: bool) -> Plan:
    _check_folders(source, target)
    failed: list[Outcome] = []
    skipped: list[Path] = []
    tasks: dict[Path, FileTask] = {}  # by output

    def on_unreadable_folder(error: OSError) -> None:
        failed.append(failure(Path(error.filename), None, error))

    for name in walk(source, on_unreadable_folder, skip=target):
        if is_device(source / name) or not job.accepts(source / name):
            skipped.append(source / name)
            continue
        try:
            task = _task(job, source, name, target, overwrite)
            if task.target in tasks:
                raise OutputError(f"{task.target} is the output of {tasks[task.target].source} too: rename one")
            tasks[task.target] = task
        except (PcacodecError, OSError) as error:
            failed.append(failure(source / name, None, error))
    if not tasks and not failed:
        raise InputError(f"{source} holds no {job.wanted}")
    return Plan(sorted(tasks.values(), key=lambda task: task.size == 0), failed, skipped)


def _check_folders(source: Path, target: Path) -> None:
    if not source.is_dir():
        raise InputError(f"{source} is not a folder")
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return
    except OSError as error:
        raise OutputError(f"cannot write {target}: {error.strerror}") from error
    if not stat.S_ISDIR(mode):
        raise OutputError(f"{source} is a folder, so {target} must be one too")
    if target.samefile(source):
        raise OutputError(f"{target} is also the input: name another output folder")


def _task(job: Job, source: Path, name: Path, target: Path, overwrite: bool) -> FileTask:
    output = name.with_name(job.output_name(source / name))
    needs_writing = overwrite or not (target / output).exists()
    size = (source / name).stat().st_size if needs_writing else 0
    return FileTask(job.for_output(output), source / name, target / output, overwrite, size)
