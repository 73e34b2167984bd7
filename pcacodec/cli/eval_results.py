"""The rows of `pcacodec eval` as a table, as JSON and as cells of a CSV file."""

import json
import math
import re
from typing import NamedTuple

from pcacodec.cli import messages
from pcacodec.evaluation.tables import Row, figure, markdown, named_weights

VISIBLE_DECIBELS = 0.01


class Figure(NamedTuple):
    heading: str
    style: str


# A table has those of these columns that its rows have: labels, then figures, then notes.
LABELS = {"cloud": "cloud", "codec": "codec", "anchor": "against"}
FIGURES = {
    "rate": Figure("rate", ".3g"),
    "bytes": Figure("bytes", ","),
    "total_bpp": Figure("bpp", ".4f"),
    "geometry_bytes": Figure("geometry bytes", ","),
    "colour_bytes": Figure("colour bytes", ","),
    "bpp": Figure("colour bpp", ".4f"),
    "psnr_y": Figure("Y dB", ".4f"),
    "psnr_u": Figure("U dB", ".4f"),
    "psnr_v": Figure("V dB", ".4f"),
    "psnr_yuv": Figure("YUV dB", ".4f"),
    "psnr_d1": Figure("D1 dB", ".4f"),
    "psnr_d2": Figure("D2 dB", ".4f"),
    "rms_distance": Figure("moved, RMS", ".4g"),
    "hausdorff": Figure("Hausdorff", ".4g"),
    "normal_error_mean": Figure("normals, mean deg", ".3f"),
    "normal_error_rms": Figure("RMS deg", ".3f"),
    "encode_seconds": Figure("encode s", ".2f"),
    "decode_seconds": Figure("decode s", ".2f"),
    "psnr_y_per_point": Figure("Y dB per point", ".4f"),
    "bd_rate_y": Figure("BD-rate Y %", "+.1f"),
    "bd_rate_yuv": Figure("BD-rate YUV %", "+.1f"),
    "bd_psnr_y": Figure("BD-PSNR Y dB", "+.2f"),
    "bd_psnr_yuv": Figure("BD-PSNR YUV dB", "+.2f"),
    "bd_rate_d1": Figure("geometry BD-rate D1 %", "+.1f"),
    "d1_margin": Figure("least D1 gain at equal Y dB", "+.2f"),
}
NOTES = {"differences": "differs in", "weights": "weights"}
# These columns are shown only if a row has something other than zero in the one that they go by.
GO_BY = {
    "hausdorff": ("psnr_d1", "psnr_d2", "rms_distance", "hausdorff"),
    "normal_error_rms": ("normal_error_mean", "normal_error_rms"),
    "bd_rate_d1": ("bd_rate_d1",),
    "d1_margin": ("d1_margin",),
    "weights": ("weights",),
}
ONLY_FOR_TOTALS = {"total_bpp", "geometry_bytes"}


def as_table(rows: list[Row], total: bool = False) -> str:
    """`total` says that a sweep counted whole streams."""
    shown = set(rows[0]) if total else set(rows[0]) - ONLY_FOR_TOTALS
    for deciding, columns in GO_BY.items():
        if not any(_says_something(row.get(deciding)) for row in rows):
            shown.difference_update(columns)
    if not any(map(duplicates_matter, rows)):
        shown.discard("psnr_y_per_point")
    labels, figures, notes = ([name for name in group if name in shown] for group in (LABELS, FIGURES, NOTES))
    head = [LABELS[name] for name in labels] + [FIGURES[name].heading for name in figures]
    head += [NOTES[name] for name in notes]
    body = []
    for row in map(as_cells, rows):
        cells = [row[name] for name in labels] + [figure(row[name], FIGURES[name].style) for name in figures]
        cells += [row[name] or (_no_differences(row) if name == "differences" else "-") for name in notes]
        body.append([messages.printable(cell) for cell in cells])
    return markdown(head, body, labels=len(labels), notes=len(notes))


def _says_something(value: object) -> bool:
    return bool(value) and not (isinstance(value, float) and math.isnan(value))


def _no_differences(row: Row) -> str:
    is_identical = not row["changed"] and row["same_order"] and row["same_metadata"]
    return "nothing" if is_identical else "only what is ignored"


def duplicates_matter(row: Row) -> bool:
    """Whether averaging the points at each position changed the Y-PSNR."""
    per_point = row.get("psnr_y_per_point")
    return per_point is not None and abs(row["psnr_y"] - per_point) >= VISIBLE_DECIBELS


def as_cells(row: Row) -> Row:
    """The row with text in place of its lists and its weights."""
    writers = {"changed": ",".join, "differences": "; ".join, "weights": named_weights}
    return {name: writers[name](value) if name in writers else value for name, value in row.items()}


def as_json(value: Row) -> str:
    """JSON has no words for these: infinity becomes a number that is read as it, and NaN becomes null."""
    words = {"Infinity": "1e999", "NaN": "null"}
    string_or_word = r'"(?:[^"\\]|\\.)*"|Infinity|NaN'
    return re.sub(string_or_word, lambda found: words.get(found[0], found[0]), json.dumps(value, indent=2))
