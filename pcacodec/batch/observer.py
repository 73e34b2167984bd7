"""How a folder job tells its caller what is happening."""

import logging
from pathlib import Path
from typing import NamedTuple

from pcacodec.batch.outcome import Outcome


class Tally(NamedTuple):
    """How far a job has come. It counts input bytes, so that the time left holds for any mix of file sizes."""

    files: int
    total_files: int
    bytes: int
    total_bytes: int
    points: int


class Observer:
    """Override what you want to hear of. All but `workers_changed` are called on the job's own thread."""

    def skipped(self, paths: list[Path], wanted: str) -> None:
        """The files that are not of the `wanted` kind."""

    def advanced(self, tally: Tally) -> None:
        """First called once the worker processes have started."""

    def finished(self, outcome: Outcome) -> None:
        """A file was written, kept or has failed."""

    def workers_changed(self, address: str, waiting: bool) -> None:
        """The cluster at `address` has no worker, or has one again."""
        if waiting:
            logging.getLogger("pcacodec").warning("waiting for a worker to join %s", address)

    def reword(self, message: str) -> str:
        """An error or a note as the report should give it."""
        return message
