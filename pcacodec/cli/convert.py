"""What `encode` and `decode` share: runs a job on a file, a pipe or a folder, here or on a cluster."""

import os
import sys
import time
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pcacodec.cli import options
from pcacodec.cli.jobs import Job
from pcacodec.cli.outcome import Outcome, announce, conclude
from pcacodec.cli.progress import progress
from pcacodec.errors import OptionError
from pcacodec.system.output import Target, check_output

if TYPE_CHECKING:
    from pcacodec.cli.report import Report


@dataclass(frozen=True)
class Run:
    """The arguments that say where and how a job runs. They never change the bytes that it writes."""

    source: str
    target: str
    force: bool
    threads: int
    scheduler: str | None
    report: Path | None

    def convert(self, job: Job) -> None:
        if self.source != "-" and os.path.isdir(self.source):
            self._folder(job)
        else:
            self._file(job)

    def _file(self, job: Job) -> None:
        started = time.perf_counter()
        source, target = Path(self.source), self._target_file(job)
        job = job.for_file(Path(target.name))
        output: Target = target
        if self.target == "-":
            output = options.stdout(job.writes_text)
        else:
            check_output(target, self.force, Path("/dev/stdin") if self.source == "-" else source, job.geometry)
        report = self._report([source, target, job.geometry or source])
        with (
            options.named_input(self.source) as data,
            self._workers() as (cluster, threads),
            progress(f"{job.verb} {source.name}") as update,
        ):
            summary = job.run(data, output, overwrite=self.force, threads=threads, executor=cluster, progress=update)
        outcome = Outcome(source, target, "written", summary, time.perf_counter() - started)
        announce(outcome, in_folder=False)
        if report:
            report.write([outcome])

    def _target_file(self, job: Job) -> Path:
        """As with cp, a file goes into OUT if that is a folder."""
        if self.target == "-" or not (os.path.isdir(self.target) or self.target.endswith(("/", os.sep))):
            return Path(self.target)
        if self.source == "-":
            raise OptionError(f"stdin has no name to give to a file in {self.target}: name the output")
        return Path(self.target, job.output_name(Path(self.source)))

    def _folder(self, job: Job) -> None:
        from pcacodec.cli.batch import run_batch
        from pcacodec.cli.folders import plan

        if self.target == "-":
            raise OptionError(f"{self.source} is a folder, which cannot go to stdout: name an output folder")
        started = time.perf_counter()
        here = Path.cwd() if self.scheduler else Path()  # workers have working folders of their own
        source, target = here / self.source, here / self.target
        tasks, outcomes = plan(job, source, target, self.force)
        with self._workers() as (cluster, threads):
            if not cluster:
                job.prepare()
            target.mkdir(parents=True, exist_ok=True)
            report = self._report([path for task in tasks for path in (task.source, task.target)])
            for outcome in outcomes:
                announce(outcome, in_folder=True)
            outcomes += run_batch(job.verb, tasks, threads, cluster)
        conclude(outcomes, time.perf_counter() - started)
        if report:
            report.write(outcomes)
        if any(outcome.status == "failed" for outcome in outcomes):
            sys.exit(1)

    def _workers(self) -> AbstractContextManager[tuple[Executor | None, int]]:
        if not self.scheduler:
            return nullcontext((None, self.threads))
        from pcacodec.cli.cluster import cluster

        return cluster(self.scheduler)

    def _report(self, files: list[Path]) -> "Report | None":
        if self.report is None:
            return None
        from pcacodec.cli.report import Report

        return Report(self.report, self.force, files)
