"""What a stream says before its tiles (see docs/format.md)."""

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import MAX_POINTS, MAX_PROPERTIES, Roles, Source, find_roles, make_dtype, properties_of
from pcacodec.colour import MODELS, PRESETS
from pcacodec.colour.scale import MAX_PEAK, ColourScale
from pcacodec.errors import InputError, StreamError
from pcacodec.formats import MAX_METADATA
from pcacodec.pipeline.tiling import Plan, tile_limit
from pcacodec.stream.wire import Reader, Writer, check

RATE_STEPS = 1024
LOWEST_RATE, HIGHEST_RATE = -2, 12
TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")
NO_WEIGHTS = bytes(4)


class Runtime(NamedTuple):
    """What coding needs that a stream does not record."""

    weights: Path | None = None
    device: str | None = None
    spare_thread: bool = False  # a tile may use a second thread


class Coding(NamedTuple):
    """How every tile of a stream is coded."""

    dtype: np.dtype
    ordered: bool
    attributes_only: bool
    lossless: bool
    model: str
    preset: str
    rate: float
    geometry_weights: bytes
    colour_weights: bytes
    scale: ColourScale

    @property
    def roles(self) -> Roles:
        return find_roles(self.dtype)

    def types(self, names: tuple[str, ...]) -> list[np.dtype]:
        dtype = self.roles.dtype
        return [dtype[name] for name in names]


class TileEntry(NamedTuple):
    region: int
    points: int


class Header(NamedTuple):
    coding: Coding
    input_checksum: int
    options_checksum: int
    source: Source
    plan: Plan
    tiles: list[TileEntry]

    @property
    def points(self) -> int:
        return sum(tile.points for tile in self.tiles)


def pack_header(header: Header) -> tuple[bytes, int]:
    """The header's bytes, and how many of them are the source's metadata."""
    out, plan = Writer(), header.plan
    _write_coding(out, header.coding)
    out.u32(header.input_checksum, header.options_checksum)
    if len(header.source.metadata) > MAX_METADATA:
        raise InputError(f"the file has more than the limit of {MAX_METADATA} bytes besides its points")
    metadata = zlib.compress(header.source.metadata, wbits=-15) if header.source.metadata else b""
    out.text(header.source.format)
    out.blob(metadata)
    out.uint(len(plan.cuts))
    for axis, at in plan.cuts:
        out.uint(axis)
        out.f64(at)
    out.uint(bool(plan.bounds))
    out.f64(*plan.bounds)
    out.uint(len(header.tiles), *(number for tile in header.tiles for number in tile))
    return bytes(out), len(metadata)


def unpack_header(data: bytes) -> tuple[Header, int]:
    source = Reader(data)
    coding = _read_coding(source)
    checksums = source.u32(), source.u32()
    source_format = _known("source format", source.text(), ("ply", "las", "pcd"))
    metadata = source.blob()
    cuts = tuple((source.uint(2), source.f64()) for _ in range(source.uint(source.left)))
    plan = Plan(cuts, tuple(source.f64() for _ in range(6 * source.uint(1))))
    limit = tile_limit(coding.dtype.itemsize)
    tiles = [TileEntry(source.uint(plan.loose_region), source.uint(limit)) for _ in range(source.uint(source.left))]
    source.finish()
    header = Header(coding, *checksums, Source(source_format, _inflate(metadata)), plan, tiles)
    check(all(tile.points for tile in tiles) and header.points <= MAX_POINTS, "a count of points is out of range")
    return header, len(metadata)


def _write_coding(out: Writer, coding: Coding) -> None:
    out.uint(len(properties_of(coding.dtype)))
    for name, kind in properties_of(coding.dtype):
        out.text(name)
        out.uint(TYPES.index(kind.str[1:]))
    out.uint(coding.ordered | coding.attributes_only << 1 | coding.lossless << 2)
    out.text(coding.model)
    out.text(coding.preset)
    out.sint(round(coding.rate * RATE_STEPS))
    out.extend(coding.geometry_weights + coding.colour_weights)
    out.f64(*coding.scale)


def _read_coding(source: Reader) -> Coding:
    properties = [(source.text(), np.dtype(TYPES[source.uint(10)])) for _ in range(source.uint(MAX_PROPERTIES))]
    check(all(name for name, _ in properties), "a property has no name")
    try:
        dtype = make_dtype(properties)
        find_roles(dtype)
    except InputError as error:
        raise StreamError(f"the stream is damaged: {error}") from error
    flags = source.uint(7)
    model, preset = _known("colour model", source.text(), MODELS), _known("preset", source.text(), PRESETS)
    rate = source.sint(LOWEST_RATE * RATE_STEPS, HIGHEST_RATE * RATE_STEPS) / RATE_STEPS
    check(model == "multiscale" or (rate in range(1, 8) and not flags & 4), f"{model} has no such rate")
    weights, scale = (source.take(4), source.take(4)), ColourScale(source.f64(), source.f64())
    check(1 <= scale.peak <= MAX_PEAK and -scale.peak <= scale.low <= 0, "the colours have no such scale")
    return Coding(dtype, bool(flags & 1), bool(flags & 2), bool(flags & 4), model, preset, rate, *weights, scale)


def _known(what: str, name: str, names: tuple[str, ...]) -> str:
    if name not in names:
        raise StreamError(f"the stream needs the {what} {name[:40]!r}, which this version of pcacodec does not have")
    return name


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj(wbits=-15)
    try:
        metadata = inflater.decompress(data, MAX_METADATA + 1)
    except zlib.error as error:
        raise StreamError("the stream is damaged: the source's metadata does not inflate") from error
    check(not data or (inflater.eof and not inflater.unused_data), "the source's metadata has the wrong length")
    return metadata
