"""--report: a row for each file, as CSV or JSON lines."""

import csv
import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pcacodec.cli import messages
from pcacodec.cli.options import stdout
from pcacodec.cli.outcome import Outcome
from pcacodec.errors import OutputError
from pcacodec.system.csv_files import csv_cell, write_csv
from pcacodec.system.output import atomic_output, check_output

FIGURES = ("points", "bytes", "header_bytes", "geometry_bytes", "colour_bytes", "other_bytes", "psnr_y", "seconds")
COLUMNS = ("input", "output", "status", *FIGURES, "message")

Row = dict[str, Any]


class Report:
    """Without -f it replaces only an earlier report of the same job, and carries over the rows of kept outputs."""

    def __init__(self, path: Path, force: bool, files: list[Path]) -> None:
        """`files` are all the job's inputs and outputs."""
        self.path, self.is_csv = path, path.suffix.lower() == ".csv"
        self.target = stdout(text=True) if str(path) == "-" else path
        if path.resolve() in {file.resolve() for file in files}:
            raise OutputError(f"{path} is also an input or output: name another report")
        earlier = self._read()
        self.earlier = {row["output"]: row for row in earlier or () if row["status"] != "failed"}
        is_ours = earlier is not None and self.earlier.keys() <= {self._text(str(file)) for file in files}
        check_output(path, force or is_ours)

    def write(self, outcomes: list[Outcome]) -> None:
        rows = [self._row(outcome) for outcome in sorted(outcomes, key=lambda outcome: outcome.source)]
        if self.is_csv:
            write_csv(self.target, rows)
        else:
            with atomic_output(self.target) as file:
                file.writelines(json.dumps(row).encode() + b"\n" for row in rows)

    def _row(self, outcome: Outcome) -> Row:
        row = {name: self._text(value) if isinstance(value, str) else value for name, value in _cells(outcome).items()}
        earlier = self.earlier.get(row["output"])
        if outcome.status == "kept" and earlier and str(earlier["bytes"]) == str(row["bytes"]):
            return earlier | {"status": "kept"}
        return row

    def _text(self, text: str) -> str:
        return str(csv_cell(text)) if self.is_csv else text

    def _read(self) -> list[Row] | None:
        if not self.path.is_file():
            return None
        try:
            with self.path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
                rows = list(csv.DictReader(file) if self.is_csv else map(json.loads, file))
        except (ValueError, csv.Error):
            return None
        return rows if rows and all(isinstance(row, dict) and tuple(row) == COLUMNS for row in rows) else None


def _cells(outcome: Outcome) -> Row:
    source, target, status, summary, seconds, error = outcome
    row: Row = dict.fromkeys(COLUMNS) | {"input": str(source), "output": str(target or ""), "status": status}
    row |= {"seconds": seconds and round(seconds, 3), "message": messages.with_flags(error)}
    if summary:
        row |= {
            "points": summary.points,
            "bytes": summary.info.size,
            "message": messages.with_flags("; ".join(summary.notes)),
        }
        row |= {f"{part}_bytes": size for part, size in asdict(summary.info.bytes).items()}
        if summary.psnr_y is not None and math.isfinite(summary.psnr_y):
            row["psnr_y"] = round(summary.psnr_y, 3)
    return row
