"""Between LAS records and the plain properties of PLY and PCD."""

import io
from collections.abc import Iterable, Iterator

import laspy
import numpy as np

from pcacodec import __version__
from pcacodec.cloud import ChunkedCloud, Source, colour_peak, find_roles, make_dtype
from pcacodec.errors import OutputError
from pcacodec.formats import las_header, rows
from pcacodec.formats.las_header import Header, Record

INT32_MAX = 2**31 - 1
SCALES = [10.0**-decimals for decimals in range(13)] + [2.0**-bits for bits in range(1, 41)]
WKT_FLAG = 16  # point formats from 6 on must set it


def from_las(cloud: ChunkedCloud) -> ChunkedCloud:
    """Positions in world units as doubles, each bit field as a property, and extra bytes with their scale applied."""
    header = las_header.read_header(io.BytesIO(cloud.source.metadata))
    if cloud.dtype != header.dtype:
        raise OutputError("the cloud's properties are no longer those of its LAS header")
    point_format, extras = laspy.PointFormat(header.point_format), header.extras()
    scale, offset = cloud.source.scale_and_offset

    def convert(chunk: np.ndarray) -> np.ndarray:
        record = laspy.PackedPointRecord(rows.by_name(chunk, point_format.dtype()), point_format)
        columns = {axis: chunk[axis.upper()] * scale[at] + offset[at] for at, axis in enumerate("xyz")}
        columns |= {name: np.asarray(record[name]) for name in list(point_format.dimension_names)[3:]}
        taken = set(columns)
        for name, _, factor, shift in extras:
            values = chunk[name] if (factor, shift) == (1, 0) else chunk[name] * np.float64(factor) + shift
            columns[rows.unused_name("_".join(name.split()) or "extra_bytes", taken)] = values
        return rows.from_columns(columns)

    return ChunkedCloud(
        convert(np.empty(0, cloud.dtype)).dtype, cloud.count, rows.Repeatable(lambda: map(convert, cloud.chunks))
    )


def to_las(chunks: Iterable[np.ndarray], dtype: np.dtype) -> tuple[ChunkedCloud, list[str]]:
    """LAS 1.4 records, and notes on what changed. `chunks` is read several times, and has no packed colour."""
    roles = find_roles(dtype)
    scales, offsets = zip(*(_find_grid(chunks, name) for name in roles.position), strict=True)
    has_nir = bool(roles.colour) and "nir" in roles.others
    point_format = laspy.PointFormat(6 + bool(roles.colour) + has_nir)
    standard, extras, notes = _place_properties(chunks, roles.others, point_format)
    factor = _colour_factor(chunks, roles.colour, dtype)
    if factor not in (1, 256):
        notes.append("LAS holds colour as 16-bit integers: it was scaled and rounded to them")
    header = _new_header(point_format.id, [(new, dtype[old]) for old, new in extras.items()], scales + offsets)
    row = header.dtype

    def convert() -> Iterator[np.ndarray]:
        for chunk in chunks:
            record = laspy.PackedPointRecord.zeros(len(chunk), point_format)
            record["return_number"][:] = record["number_of_returns"][:] = 1
            for axis, name, scale, offset in zip("XYZ", roles.position, scales, offsets, strict=True):
                record[axis] = _steps(chunk[name], scale, offset)
            for channel, name in zip(("red", "green", "blue"), roles.colour, strict=False):
                record[channel] = np.rint(chunk[name] * np.float64(factor))
            for old, new in standard.items():
                record[new] = chunk[old].astype(np.asarray(record[new]).dtype)
            points = rows.by_name(record.array, row)
            for old, new in extras.items():
                points[new] = chunk[old]
            yield points

    return ChunkedCloud(row, None, convert(), Source("las", header.front())), notes


def _steps(values: np.ndarray, scale: float, offset: float) -> np.ndarray:
    return np.rint((values.astype(np.float64) - offset) / scale)


def _bounds(chunks: Iterable[np.ndarray], names: Iterable[str]) -> tuple[float, float]:
    """NaN if any value is."""
    extremes = [float(extreme(chunk[name])) for chunk in chunks for name in names for extreme in (np.min, np.max)]
    return float(np.min(extremes or [0])), float(np.max(extremes or [0]))


def _find_grid(chunks: Iterable[np.ndarray], name: str) -> tuple[float, float]:
    """The coarsest scale, and an offset, with which 32-bit integers give back every coordinate."""
    low, high = _bounds(chunks, [name])
    if not np.isfinite([low, high]).all():
        raise OutputError(f"LAS cannot hold the NaN or infinite values of {name}; PLY and PCD can")
    largest = max(-low, high)
    for scale in SCALES:
        offset = 0.0 if largest < INT32_MAX * scale else float(np.ceil((low + high) / 2))
        fits = largest < 2**53 and max(high - offset, offset - low - scale) <= INT32_MAX * scale
        if fits and all(_on_grid(chunk[name], scale, offset, largest) for chunk in chunks):
            return scale, offset
    raise OutputError(
        f"LAS cannot hold {name} exactly, as 32-bit multiples of one step: write PLY or PCD, "
        "or round the positions by encoding with --precision"
    )


def _on_grid(values: np.ndarray, scale: float, offset: float, largest: float) -> bool:
    back = _steps(values, scale, offset) * scale + offset
    if values.dtype == np.float64:  # 0.001 times an integer is not always the double nearest to that decimal
        return bool(np.all(np.abs(back - values) <= 2 * np.spacing(largest)))
    return np.array_equal(back.astype(values.dtype), values)


def _colour_factor(chunks: Iterable[np.ndarray], names: tuple[str, ...], dtype: np.dtype) -> float:
    """LAS asks that 8-bit colour be multiplied by 256."""
    low, high = _bounds(chunks, names)
    if not 0 <= low <= high < np.inf:
        raise OutputError("LAS cannot hold negative, NaN or infinite colours; PLY and PCD can")
    if all(dtype[name].kind != "f" for name in names) and high < 2**16:
        return 256 if all(dtype[name].itemsize == 1 for name in names) else 1
    return 65535 / colour_peak(np.array(high))


def _place_properties(
    chunks: Iterable[np.ndarray], names: tuple[str, ...], point_format: laspy.PointFormat
) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """New names for the properties that fit a standard field and for those that become extra bytes, and notes."""
    free = {dimension.name.replace("_", ""): dimension for dimension in point_format.dimensions[3:]}
    taken = {*point_format.dimension_names, *point_format.dtype().names, *"xyz"}
    standard, extras, notes = {}, {}, []
    for name in names:
        key = name.lower().replace("_", "")
        if key in free and key not in ("red", "green", "blue") and all(_fits(c[name], free[key]) for c in chunks):
            standard[name] = free.pop(key).name
        else:
            extras[name] = rows.unused_name(name, taken)
            if extras[name] != name:
                notes.append(f"LAS's own {name} field cannot hold these values: they are in {extras[name]}")
    return standard, extras, notes


def _fits(values: np.ndarray, dimension: laspy.DimensionInfo) -> bool:
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return values.dtype.kind == "f" or values.dtype.itemsize < 8
    with np.errstate(invalid="ignore"):
        return bool(np.all((dimension.min <= values) & (values <= dimension.max) & (values == np.rint(values))))


def _new_header(point_format: int, extras: list[tuple[str, np.dtype]], placement: tuple[float, ...]) -> Header:
    descriptors = b""
    for name, kind in extras:
        if len(name.encode(errors="replace")) > 32 or not name.isprintable() or kind == np.float16:
            raise OutputError(f"LAS cannot hold {name!r}: a name has at most 32 bytes, and a float at least 32 bits")
        code = las_header.EXTRA_TYPES.index(kind.str[1:]) + 1
        descriptors += las_header.EXTRA_DESCRIPTOR.pack(code, 0, name.encode(), *[0.0] * 6)
    if len(descriptors) >= 2**16:
        raise OutputError(f"LAS cannot hold {len(extras)} extra properties")
    size = las_header.HEADER_SIZES[4]
    records = [Record.make(las_header.EXTRA_BYTES, descriptors)] if extras else []
    header = Header(bytearray(b"LASF".ljust(size, b"\0")), records, b"", [])
    header.set("encoding", WKT_FLAG)
    header.set("version", 1, 4)
    header.set("software", f"pcacodec {__version__}".encode())
    header.set("size", size)
    header.set("format", point_format)
    header.set("row_bytes", make_dtype(las_header.standard_properties(point_format) + extras).itemsize)
    header.set("placement", *placement)
    return header
