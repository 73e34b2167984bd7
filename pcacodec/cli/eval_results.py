"""The rows of `pcacodec eval` as a table, as JSON and as cells of a CSV file."""

import json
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
    "rate": Figure("rate", "d"),
    "bytes": Figure("bytes", ","),
    "colour_bytes": Figure("colour bytes", ","),
    "bpp": Figure("colour bpp", ".4f"),
    "psnr_y": Figure("Y dB", ".4f"),
    "psnr_u": Figure("U dB", ".4f"),
    "psnr_v": Figure("V dB", ".4f"),
    "psnr_yuv": Figure("YUV dB", ".4f"),
    "encode_seconds": Figure("encode s", ".2f"),
    "decode_seconds": Figure("decode s", ".2f"),
    "psnr_y_per_point": Figure("Y dB per point", ".4f"),
    "bd_rate_y": Figure("BD-rate Y %", "+.1f"),
    "bd_rate_yuv": Figure("BD-rate YUV %", "+.1f"),
    "bd_psnr_y": Figure("BD-PSNR Y dB", "+.2f"),
    "bd_psnr_yuv": Figure("BD-PSNR YUV dB", "+.2f"),
}
NOTES = {"differences": "differs in", "weights": "weights"}


def as_table(rows: list[Row]) -> str:
    """The weights and the PSNR per point get a column only if they say something."""
    shown = set(rows[0])
    if not any(row.get("weights") for row in rows):
        shown.discard("weights")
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
