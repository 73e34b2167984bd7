"""A job's report: a row for each file, as CSV or JSON lines."""

import csv
import json
import math
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pcacodec.batch.outcome import Outcome
from pcacodec.errors import OutputError
from pcacodec.system.csv_files import csv_cell, write_csv
from pcacodec.system.output import Target, atomic_output, check_output, is_file_path

FIGURES = ("points", "bytes", "header_bytes", "geometry_bytes", "colour_bytes", "other_bytes", "psnr_y", "seconds")
COLUMNS = ("input", "output", "status", *FIGURES, "message")
DECIMALS = 3

Row = dict[str, Any]


class Report:
    """Made before the job runs, so that a report that cannot be written is refused at once.

    Without `overwrite` it replaces only an earlier report of the same job, and carries over the rows of kept outputs.
    """

    def __init__(self, target: Target, overwrite: bool, files: list[Path], reword: Callable[[str], str]) -> None:
        """`files` are all the job's inputs and outputs. Errors and notes pass through `reword`."""
        self.target = target
        self.reword = reword
        self.is_csv = isinstance(target, str | os.PathLike) and Path(target).suffix.lower() == ".csv"
        earlier: list[Row] = []
        if is_file_path(target):
            if os.path.realpath(target) in map(os.path.realpath, files):
                raise OutputError(f"{target} is also an input or output: name another report")
            earlier = self._read(Path(target))
        self.earlier = {row["output"]: row for row in earlier if row["status"] != "failed"}
        is_of_this_job = bool(earlier) and self.earlier.keys() <= {self._as_stored(str(file)) for file in files}
        self.overwrite = overwrite or is_of_this_job
        check_output(target, self.overwrite, *files)

    def write(self, outcomes: list[Outcome]) -> None:
        rows = [self._row(outcome) for outcome in outcomes]
        if self.is_csv:
            write_csv(self.target, rows, self.overwrite)
        else:
            with atomic_output(self.target, self.overwrite) as file:
                file.writelines(json.dumps(row).encode() + b"\n" for row in rows)

    def _row(self, outcome: Outcome) -> Row:
        row = _cells(outcome)
        row["message"] = self.reword(row["message"])
        earlier = self.earlier.get(self._as_stored(row["output"]))
        if outcome.status == "kept" and earlier and str(earlier["bytes"]) == str(row["bytes"]):
            return earlier | {"status": "kept"}  # only the run that wrote the output knew its PSNR and time
        return row

    def _as_stored(self, text: str) -> object:
        return csv_cell(text) if self.is_csv else text

    def _read(self, path: Path) -> list[Row]:
        """The rows of the report at `path`. Any other file has none."""
        try:
            with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
                rows = list(csv.DictReader(file) if self.is_csv else map(json.loads, file))
        except (OSError, ValueError, csv.Error):
            return []
        is_report = all(isinstance(row, dict) and tuple(row) == COLUMNS for row in rows)
        return rows if is_report else []


def _cells(outcome: Outcome) -> Row:
    row: Row = dict.fromkeys(COLUMNS)
    row.update(input=str(outcome.source), output=str(outcome.target or ""), status=outcome.status)
    row["message"] = outcome.error
    if outcome.seconds is not None:
        row["seconds"] = round(outcome.seconds, DECIMALS)
    if summary := outcome.summary:
        row.update(points=summary.points, bytes=summary.info.size, message="; ".join(summary.notes))
        for part, size in asdict(summary.info.bytes).items():
            row[f"{part}_bytes"] = size
        if summary.psnr_y is not None and math.isfinite(summary.psnr_y):
            row["psnr_y"] = round(summary.psnr_y, DECIMALS)
    return row
