"""The rows of `pcacodec eval` as a table, as JSON and as CSV."""

import json
import re
from typing import Any

from pcacodec.cli import messages
from pcacodec.evaluation.tables import figure, markdown

COLUMNS = {  # the heading and the style of each figure
    **{"cloud": ("cloud", ""), "codec": ("codec", ""), "anchor": ("against", ""), "rate": ("rate", "d")},
    **{"bytes": ("bytes", ","), "colour_bytes": ("colour bytes", ","), "bpp": ("colour bpp", ".4f")},
    **{f"psnr_{channel}": (f"{channel.upper()} dB", ".4f") for channel in ("y", "u", "v", "yuv")},
    **{"encode_seconds": ("encode s", ".2f"), "decode_seconds": ("decode s", ".2f")},
    **{f"bd_rate_{channel}": (f"BD-rate {channel.upper()} %", "+.1f") for channel in ("y", "yuv")},
    **{f"bd_psnr_{channel}": (f"BD-PSNR {channel.upper()} dB", "+.2f") for channel in ("y", "yuv")},
}

Row = dict[str, Any]


def as_table(rows: list[Row]) -> str:
    names = [name for name in COLUMNS if name in rows[0]]
    styles = [COLUMNS[name][1] for name in names]
    cells = [
        [
            figure(row[name], style) if style else messages.printable(row[name])
            for name, style in zip(names, styles, strict=True)
        ]
        for row in rows
    ]
    return markdown([COLUMNS[name][0] for name in names], cells, labels=styles.count(""))


def as_json(value: Row) -> str:
    """JSON has no words for these: infinity becomes a number that is read as it, and NaN becomes null."""
    words = {"Infinity": "1e999", "NaN": "null"}
    return re.sub(
        r'"(?:[^"\\]|\\.)*"|Infinity|NaN', lambda found: words.get(found[0], found[0]), json.dumps(value, indent=2)
    )
