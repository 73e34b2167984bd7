"""From plain properties to LAS records, in the extended point formats."""

import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import laspy
import numpy as np

from pcacodec import __version__
from pcacodec.cloud import ChunkedCloud, Source, make_dtype
from pcacodec.errors import OutputError
from pcacodec.formats import rows
from pcacodec.formats.conversion import colour
from pcacodec.formats.conversion.names import COLOUR
from pcacodec.formats.conversion.values import Casts, Values
from pcacodec.formats.las import gps_time
from pcacodec.formats.las.header import EXTRA_BYTES, MAX_RECORD_BYTES, WKT, Header, Record
from pcacodec.formats.las.properties import MAX_NAME_BYTES, make_descriptor, standard_properties

PLAIN_FORMAT, RGB_FORMAT, RGB_NIR_FORMAT = 6, 7, 8
INT32_MAX = 2**31 - 1
EXACT_IN_DOUBLES = 2**53
DECIMAL_SCALES = [10.0**-decimals for decimals in range(13)]
BINARY_SCALES = [2.0**-bits for bits in range(1, 41)]
SCAN_ANGLE_STEP = 0.006  # degrees. The legacy formats have whole degrees, as scan_angle_rank.
MAX_SCAN_ANGLE = 180


class Grid(NamedTuple):
    """An axis, whose coordinates LAS stores as 32-bit numbers of steps."""

    scale: float
    offset: float

    def steps(self, column: np.ndarray) -> np.ndarray:
        return np.rint((column.astype(np.float64) - self.offset) / self.scale)


class Placement(NamedTuple):
    """The LAS names of the properties other than position and colour."""

    standard: dict[str, str]
    extra: dict[str, str]
    casts: Casts


def to_las(values: Values, comments: list[bytes], portable: bool) -> tuple[ChunkedCloud, list[str]]:
    """The records of a cloud in plain form, and notes on what changed."""
    roles = values.roles
    notes = []
    if portable and not values.all(roles.position, np.isfinite):
        values = values.only(lambda points: np.all([np.isfinite(points[name]) for name in roles.position], axis=0))
        notes.append("points without a finite position are left out, as LAS cannot hold them")
    grids, grid_notes = _find_grids(values, portable)
    point_format = laspy.PointFormat(_point_format(values))
    placement = _place_properties(values, point_format)
    casts = placement.casts | colour.for_las(values, portable)
    time_names = [old for old, new in placement.standard.items() if new == "gps_time"]
    time_offset = gps_time.find_offset(comments, *values.range(time_names))
    plain = casts.apply(values.cloud)
    extras = [(new, plain.dtype[old]) for old, new in placement.extra.items()]
    header = _new_header(point_format.id, extras, grids, time_offset)
    dtype = header.dtype
    standard = dict(zip(roles.colour, COLOUR, strict=False)) | placement.standard

    def convert(chunk: np.ndarray) -> np.ndarray:
        record = laspy.PackedPointRecord.zeros(len(chunk), point_format)
        record["return_number"][:] = record["number_of_returns"][:] = 1
        for axis, name, grid in zip("XYZ", roles.position, grids, strict=True):
            record[axis] = grid.steps(chunk[name])
        for old, new in standard.items():
            record[new] = chunk[old].astype(np.asarray(record[new]).dtype)
        points = rows.by_name(record.array, dtype)
        for old, new in placement.extra.items():
            points[new] = chunk[old]
        return points

    cloud = replace(plain, dtype=dtype, chunks=map(convert, plain.chunks), source=Source("las", header.to_metadata()))
    return cloud, notes + grid_notes + casts.notes


def _point_format(values: Values) -> int:
    if not values.roles.colour:
        return PLAIN_FORMAT
    return RGB_NIR_FORMAT if "nir" in values.roles.others else RGB_FORMAT


def _find_grids(values: Values, portable: bool) -> tuple[list[Grid], list[str]]:
    """For each axis the coarsest grid that gives back every coordinate, or else if `portable` the finest that fits."""
    grids, notes = [], []
    for name in values.roles.position:
        low, high = values.range([name])
        if not np.isfinite([low, high]).all():
            raise OutputError(
                f"LAS cannot hold the NaN or infinite values of {name}: write PLY or PCD, or pass `portable`"
            )
        decimal, binary = _covering(DECIMAL_SCALES, low, high), _covering(BINARY_SCALES, low, high)
        lies_on = partial(_lies_on, largest=max(-low, high))
        grid = next((grid for grid in decimal + binary if values.all([name], partial(lies_on, grid))), None)
        if grid is None and portable and decimal:
            grid = decimal[-1]
            notes.append(f"{name} is rounded to steps of {grid.scale:g}")
        if grid is None:
            raise OutputError(
                f"LAS cannot hold {name} exactly, as 32-bit multiples of one step: write PLY or PCD, "
                "or round the positions with `portable`, or by encoding with `precision`"
            )
        grids.append(grid)
    return grids, notes


def _covering(scales: list[float], low: float, high: float) -> list[Grid]:
    """The grids of those scales with which 32 bits reach from `low` to `high`."""
    largest = max(-low, high)
    if largest >= EXACT_IN_DOUBLES:
        return []
    grids = []
    for scale in scales:
        reach = INT32_MAX * scale
        offset = 0.0 if largest < reach else float(np.ceil((low + high) / 2))
        if max(high - offset, offset - low - scale) <= reach:
            grids.append(Grid(scale, offset))
    return grids


def _lies_on(grid: Grid, column: np.ndarray, largest: float) -> np.ndarray:
    back = grid.steps(column) * grid.scale + grid.offset
    if column.dtype == np.float64:  # 0.001 times an integer is not always the double nearest to that decimal
        return np.abs(back - column) <= 2 * np.spacing(largest)
    return back.astype(column.dtype) == column


def _place_properties(values: Values, point_format: laspy.PointFormat) -> Placement:
    """A property goes to the standard field of its name if its values fit, and else to the extra bytes."""
    free = {_key(field.name): field for field in point_format.dimensions if field.name not in ("X", "Y", "Z", *COLOUR)}
    taken = {*point_format.dimension_names, *point_format.dtype().names, *"xyz"}
    has_scan_angle = "scanangle" in map(_key, values.roles.others)
    placement = Placement({}, {}, Casts())
    for name in values.roles.others:
        key = _key(name)
        if key in free and values.all([name], partial(_fits, free[key])):
            placement.standard[name] = free.pop(key).name
        elif key == "scananglerank" and not has_scan_angle and values.all([name], _are_whole_degrees):
            placement.standard[name], has_scan_angle = "scan_angle", True
            placement.casts.by_name[name] = lambda degrees: np.rint(degrees / np.float64(SCAN_ANGLE_STEP))
        else:
            placement.extra[name] = new_name = rows.unused_name(name, taken)
            if new_name != name:
                placement.casts.notes.append(f"LAS's own {name} field cannot hold these values: they are in {new_name}")
            if values.dtype[name] == np.float16:
                placement.casts.by_name[name] = lambda column: column.astype("<f4")
    return placement


def _key(name: str) -> str:
    """Equal for the spellings of laspy and of PDAL: gps_time and GpsTime."""
    return name.lower().replace("_", "")


def _fits(field: laspy.DimensionInfo, column: np.ndarray) -> np.ndarray:
    if field.kind == laspy.DimensionKind.FloatingPoint:
        return np.array(not rows.is_64_bit_integer(column.dtype))
    return (field.min <= column) & (column <= field.max) & (column == np.rint(column))


def _are_whole_degrees(column: np.ndarray) -> np.ndarray:
    return (np.abs(column.astype(np.float64)) <= MAX_SCAN_ANGLE) & (column == np.rint(column))


def _new_header(
    point_format: int, extras: list[tuple[str, np.dtype]], grids: list[Grid], time_offset: int | None
) -> Header:
    row_bytes = make_dtype(standard_properties(point_format) + extras).itemsize
    header = Header.new(gps_time.least_minor_version(time_offset), point_format, row_bytes)
    header.global_encoding = WKT
    gps_time.declare(header, time_offset)
    header.system = b"OTHER"  # the specification's word for a file that no scanner made
    header.software = f"pcacodec {__version__}".encode()
    today = time.gmtime()
    header.creation_day_and_year = (today.tm_yday, today.tm_year)
    header.scales, header.offsets = zip(*grids, strict=True)
    if extras:
        header.records.append(_extra_bytes_record(extras))
    return header


def _extra_bytes_record(extras: list[tuple[str, np.dtype]]) -> Record:
    for name, _ in extras:
        if not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
            raise OutputError(f"LAS cannot hold {name!r}: a name has at most {MAX_NAME_BYTES} bytes, all printable")
    descriptors = b"".join(make_descriptor(name, kind) for name, kind in extras)
    if len(descriptors) > MAX_RECORD_BYTES:
        raise OutputError(f"LAS cannot hold {len(extras)} extra properties")
    return Record.make(EXTRA_BYTES, descriptors)
