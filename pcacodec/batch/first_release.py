"""Recognising the decoded files of pcacodec 0.1.0, so that a folder job that it began can be resumed.

That release recorded origins in another form, and its writers gave other bytes: it had another LAZ compressor, and
other rules for converting between formats and for the metadata of a part of a cloud.
"""

import filecmp
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pcacodec import formats
from pcacodec.cloud import PointCloud
from pcacodec.errors import InputError, OutputError
from pcacodec.summary import Info

VERSION = "0.1.0"
STREAM_VERSION = 1
OPTIONS = {"ascii", "box", "level"}  # those that shaped its output
HEADER_BYTES = 1 << 20
RECONVERTED = ("scan_angle",)  # it left this blank when converting an older LAS point format by way of PLY
FLOAT_TOLERANCE = 1e-6  # of the brightest colour
POSITION_ULPS = 4  # a LAS grid gives a position back only to within a rounding or two


def could_have_decoded(info: Info, options: dict[str, Any]) -> bool:
    """`options` are those that shape the output and are not off."""
    return info.version == STREAM_VERSION and options.keys() <= OPTIONS


def may_have_damaged(info: Info, target: Path) -> bool:
    """Its LAZ compressor got some wave packets wrong, so such a file is checked whatever its record says."""
    return target.suffix.lower() == ".laz" and "wavepacket_index" in info.properties


def origin(options: dict[str, Any], file_stamps: object) -> str:
    """What it recorded with a decoded file."""
    box = tuple(map(float, options["box"])) if "box" in options else None
    return repr((VERSION, bool(options.get("ascii")), box, options.get("level", 0), file_stamps))


def has_same_content(old: Path, fresh: Path, info: Info, options: dict[str, Any]) -> bool:
    """Whether `old` is what it wrote in place of today's `fresh`, which lies in a temporary folder."""
    ascii = bool(options.get("ascii"))
    is_whole = "box" not in options and "level" not in options
    is_converted = _family(formats.format_of(fresh)) != _family(info.source_format)
    if _is_text(old) != ascii:
        return False
    try:
        if is_converted:
            return _all_chunks(old, fresh, _same_values)
        return _rewrites_to(old, fresh, ascii) if is_whole else _all_chunks(old, fresh, _same_records)
    except (InputError, OutputError):
        return False


def _family(format: str) -> str:
    return "las" if format == "laz" else format


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        encoding = re.search(rb"^(?:format|DATA) (\w+)", file.read(HEADER_BYTES), re.MULTILINE)
    return encoding is not None and encoding[1] == b"ascii"


def _rewrites_to(old: Path, fresh: Path, ascii: bool) -> bool:
    """Through today's writer, the same points and metadata give the same bytes."""
    rewritten = fresh.with_stem("rewritten")
    with formats.read_chunks(old) as cloud:
        formats.write_chunks(rewritten, cloud, ascii)
    return filecmp.cmp(rewritten, fresh, shallow=False)


def _all_chunks(old: Path, fresh: Path, agree: Callable[[PointCloud, PointCloud], bool]) -> bool:
    with formats.read_chunks(old) as first, formats.read_chunks(fresh) as second:
        if first.count != second.count:
            return False
        return all(
            agree(PointCloud(old_chunk, first.source), PointCloud(fresh_chunk, second.source))
            for old_chunk, fresh_chunk in zip(first.chunks, second.chunks, strict=True)
        )


def _same_records(old: PointCloud, fresh: PointCloud) -> bool:
    same_bytes = old.points.dtype == fresh.points.dtype and old.points.tobytes() == fresh.points.tobytes()
    return same_bytes and np.array_equal(old.xyz, fresh.xyz, equal_nan=True)


def _same_values(old: PointCloud, fresh: PointCloud) -> bool:
    """Row by row, in any types: the positions, the colours, and the other properties that have kept their names."""
    old_xyz, fresh_xyz = old.xyz.astype(np.float64), fresh.xyz.astype(np.float64)
    largest = np.max(np.abs(fresh_xyz), where=np.isfinite(fresh_xyz), initial=0)
    if not np.allclose(old_xyz, fresh_xyz, rtol=0, atol=POSITION_ULPS * np.spacing(largest), equal_nan=True):
        return False
    old_rgb, fresh_rgb = old.rgb, fresh.rgb
    if fresh_rgb is not None and (old_rgb is None or not _are_proportional(old_rgb, fresh_rgb)):
        return False
    old_points, fresh_points = old.points.view(old.roles.dtype), fresh.points.view(fresh.roles.dtype)
    for name in set(old.roles.others).intersection(fresh.roles.others).difference(RECONVERTED):
        has_data = ~np.isnan(fresh_points[name])  # LAS's "no data" stayed a number
        if not np.array_equal(old_points[name][has_data], fresh_points[name][has_data]):
            return False
    return True


def _are_proportional(old: np.ndarray, fresh: np.ndarray) -> bool:
    """Whether two sets of colours differ only in their scale, and in being rounded to 16 bits."""
    old_peak, fresh_peak = (float(np.max(each, where=np.isfinite(each), initial=0)) or 1.0 for each in (old, fresh))
    roundings = [1 / peak for peak in (old_peak, fresh_peak) if peak > np.iinfo(np.uint8).max]
    tolerance = FLOAT_TOLERANCE + sum(roundings)
    return np.allclose(old / old_peak, fresh / fresh_peak, rtol=0, atol=tolerance, equal_nan=True)
