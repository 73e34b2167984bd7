"""The groups of header fields that formats 1 and 2 share."""

import zlib

import numpy as np

from pcacodec.cloud import MAX_POINTS, Source, make_dtype
from pcacodec.errors import InputError, StreamError
from pcacodec.stream.header import TileEntry
from pcacodec.stream.limits import HIGHEST_RATE, LOWEST_RATE, MAX_METADATA, RATE_STEPS, tile_limit
from pcacodec.stream.regions import Regions
from pcacodec.stream.wire import Reader, Writer, check, require_known

TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")  # by their number in a stream
SOURCE_FORMATS = ("ply", "las", "pcd")
RAW_DEFLATE = -15  # zlib's code for no header and no checksum
DIGEST_SIZE = 4


def record_type(properties: list[tuple[str, int]]) -> np.dtype:
    """The record of properties that a stream gives by name and type number."""
    check(all(name and number < len(TYPES) for name, number in properties), "a property has no name or no type")
    try:
        return make_dtype([(name, np.dtype(TYPES[number])) for name, number in properties])
    except InputError as error:
        raise StreamError(f"the stream is damaged: {error}") from error


def read_rate(source: Reader) -> float:
    return source.sint(LOWEST_RATE * RATE_STEPS, HIGHEST_RATE * RATE_STEPS) / RATE_STEPS


def write_source(out: Writer, source: Source) -> int:
    """Returns the bytes that the metadata took."""
    if len(source.metadata) > MAX_METADATA:
        raise InputError(f"the file has more than the limit of {MAX_METADATA} bytes besides its points")
    deflated = zlib.compress(source.metadata, wbits=RAW_DEFLATE) if source.metadata else b""
    out.text(source.format)
    out.blob(deflated)
    return len(deflated)


def read_source(source: Reader) -> tuple[Source, int]:
    """Also returns the bytes that the metadata took."""
    source_format, deflated = source.text(), source.blob()
    require_known("source format", source_format, SOURCE_FORMATS)
    inflater = zlib.decompressobj(wbits=RAW_DEFLATE)
    try:
        metadata = inflater.decompress(deflated, MAX_METADATA + 1)
    except zlib.error as error:
        raise StreamError("the stream is damaged: the source's metadata does not inflate") from error
    check(not deflated or (inflater.eof and not inflater.unused_data), "the source's metadata has the wrong length")
    return Source(source_format, metadata), len(deflated)


def write_tiles(out: Writer, tiles: list[TileEntry]) -> None:
    out.uint(len(tiles))
    for region, points in tiles:
        out.uint(region, points)


def read_tiles(source: Reader, regions: Regions, dtype: np.dtype) -> list[TileEntry]:
    last_region, most_points = regions.loose, tile_limit(dtype.itemsize)
    tiles = [TileEntry(source.uint(last_region), source.uint(most_points)) for _ in range(source.uint(source.left))]
    counts = [tile.points for tile in tiles]
    check(all(counts) and sum(counts) <= MAX_POINTS, "a count of points is out of range")
    return tiles
