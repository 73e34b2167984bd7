"""The work on one file of a folder."""

import time
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcacodec.batch.jobs import Job
from pcacodec.batch.outcome import Outcome, failure
from pcacodec.errors import OutputError
from pcacodec.system.disk import folders_synced_later


@dataclass(frozen=True)
class FileTask:
    job: Job
    source: Path
    target: Path
    overwrite: bool
    size: int  # the input's bytes, or 0 if its output is there and only needs checking
    threads: int = 1

    def __call__(self, **how: Any) -> Outcome:
        how.setdefault("threads", self.threads)
        try:
            if self.target.is_file() and not self.overwrite:
                return self._keep(how)
            return self._write(how)
        except CancelledError:
            raise  # the cluster is gone
        except Exception as error:  # whatever one file does, the others go on
            return failure(self.source, self.target, error)

    def _keep(self, how: dict[str, Any]) -> Outcome:
        summary = self.job.recognise(self.source, self.target, **how)
        if summary is None:
            raise OutputError(
                f"{self.target} was not made from this input with these options: use `overwrite` to replace it"
            )
        return Outcome(self.source, self.target, "kept", summary)

    def _write(self, how: dict[str, Any]) -> Outcome:
        started = time.perf_counter()
        self.target.parent.mkdir(parents=True, exist_ok=True)
        with folders_synced_later():
            summary = self.job.run(self.source, self.target, overwrite=self.overwrite, **how)
        self.job.record_origin(self.source, self.target, summary)
        return Outcome(self.source, self.target, "written", summary, time.perf_counter() - started)
