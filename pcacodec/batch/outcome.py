"""What became of one file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pcacodec.summary import Summary
from pcacodec.system.failures import describe


@dataclass(frozen=True)
class Outcome:
    source: Path
    target: Path | None  # None if the file failed before its output had a name
    status: Literal["written", "kept", "failed"]  # "kept": an earlier run had written it
    summary: Summary | None = None  # None if it failed
    seconds: float | None = None  # None unless it was written
    error: str = ""


def failure(source: Path, target: Path | None, error: BaseException) -> Outcome:
    cause = describe(error).removeprefix(f"{source}: ")
    return Outcome(source, target, "failed", error=cause)
