"""The points of a LAZ file: the offset of the chunk table, the chunks, and the table.

LASzip's binding does not show the table, so lazrs reads and writes it. lazrs must not touch the points: it writes wrong
wave packets, and its threads hang after a fork.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import lazrs
import numpy as np

from pcacodec.errors import InputError
from pcacodec.formats import rows
from pcacodec.formats.las import compression
from pcacodec.formats.las.compression import (
    CHUNK_POINTS,
    CODER_START_BYTES,
    LAYERED,
    TABLE_OFFSET,
    UNCHUNKED,
    VARIABLE_CHUNKS,
    Settings,
    damaged,
)
from pcacodec.formats.las.header import EXTENDED_RECORD_HEAD, LASTOOLS_INDEX, Header, Record

TABLE_HEAD = struct.Struct("<I I")  # the version, which is 0, and the number of chunks
MAX_ENTRY_BYTES = 16  # of the table, for one chunk
OFFSET_AT_END = -1  # from a writer that could not seek: the file's last bytes hold the table's offset
MAX_EXPANSION = 4  # no chunk is this many times larger than its points
# By item type: the point, RGB, RGB with NIR, the wave packet. Extra bytes have a layer each.
LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}


class Chunk(NamedTuple):
    at: int
    size: int
    points: int


def find_appended_index(file: BinaryIO, settings: Settings, file_size: int) -> int | None:
    """Where the spatial index begins that LAStools may have appended, as an extended record."""
    at = settings.special_records_at
    if not 0 < at <= file_size - EXTENDED_RECORD_HEAD.size:
        return None
    record = Record(rows.read_at(file, at, EXTENDED_RECORD_HEAD.size), b"")
    return at if record.key == LASTOOLS_INDEX else None


def locate_chunks(file: BinaryIO, header: Header, settings: Settings, limit: int) -> tuple[list[Chunk], int]:
    """The chunks, which hold as many points as the header counts, and where the LAZ data ends, at most at `limit`."""
    if not header.count and limit == header.points_at:
        return [], limit
    if settings.compressor == UNCHUNKED:
        if not header.count:
            return [], header.points_at
        return _checked([Chunk(header.points_at, limit - header.points_at, header.count)], header), limit
    first = header.points_at + TABLE_OFFSET.size
    if first > limit:
        raise InputError("the file ends early, before its compressed points")
    table_at = _table_offset(file, header, limit)
    table = None if table_at is None else _read_table(file, header, settings, table_at, limit)
    if table_at is not None and table is not None:
        chunks = _listed_chunks(file, header, settings, table.entries, table_at)
        end = table.end
    else:
        chunks = _scanned_chunks(file, header, settings, table_at or limit)
        end = first + sum(chunk.size for chunk in chunks)
        if unannounced := _read_table(file, header, settings, end, limit):
            end = unannounced.end
        elif end == table_at and limit - end <= _largest_table(len(chunks)):
            end = limit  # what is left of a table that was cut off
    return _checked(chunks, header), _after_empty_tables(file, end, limit)


def read_points(file: BinaryIO, header: Header, settings: Settings, chunks: list[Chunk]) -> Iterator[np.ndarray]:
    dtype = header.dtype
    compressed = ((rows.read_at(file, chunk.at, chunk.size), chunk.points) for chunk in chunks)
    pieces = compression.decompress(header, settings, compressed)
    return (np.frombuffer(bytearray(piece), dtype) for piece in pieces)  # a copy, so that the points can be changed


def write_points(file: BinaryIO, header: Header, pieces: Iterable[np.ndarray]) -> None:
    offset_at = file.tell()
    file.write(bytes(TABLE_OFFSET.size))
    entries = []
    for data in compression.compress(header, rows.regrouped(pieces, CHUNK_POINTS)):
        file.write(data)
        entries.append((CHUNK_POINTS, len(data)))
    table_at = file.tell()
    file.write(_table_bytes(entries, variable=False))
    file.seek(offset_at)
    file.write(TABLE_OFFSET.pack(table_at))
    file.seek(0, io.SEEK_END)


class _Table(NamedTuple):
    entries: list[tuple[int, int]]  # each chunk's points (only if they vary) and bytes
    end: int


def _table_offset(file: BinaryIO, header: Header, limit: int) -> int | None:
    """Where the table begins, or None if the writer stopped before saying so."""
    first = header.points_at + TABLE_OFFSET.size
    (table_at,) = TABLE_OFFSET.unpack(rows.read_at(file, header.points_at, TABLE_OFFSET.size))
    if table_at == OFFSET_AT_END:
        file.seek(-TABLE_OFFSET.size, io.SEEK_END)
        (table_at,) = TABLE_OFFSET.unpack(file.read())
        return table_at if first <= table_at <= limit - TABLE_HEAD.size else None
    if table_at > limit:
        raise InputError("the file ends early, or is damaged: the LAZ chunk table is not there")
    return table_at if table_at >= first else None


def _read_table(file: BinaryIO, header: Header, settings: Settings, at: int, limit: int) -> _Table | None:
    """The table at `at`, or None if there is no whole table."""
    if at + TABLE_HEAD.size > limit:
        return None
    version, count = TABLE_HEAD.unpack(rows.read_at(file, at, TABLE_HEAD.size))
    if version != 0 or count > (at - header.points_at) // header.row_bytes + 1:
        return None
    data = rows.read_at(file, at, min(limit - at, _largest_table(count)))
    if count:
        _check_coder_start(data[TABLE_HEAD.size :])
    variable = settings.has_variable_chunks
    try:
        entries = lazrs.read_chunk_table_only(io.BytesIO(data), _table_kind(variable)) if count else []
    except lazrs.LazrsError:
        return None
    size = len(_table_bytes(entries, variable))  # coding the entries again tells how long the table is
    if data.startswith(TABLE_OFFSET.pack(at), size):  # see OFFSET_AT_END
        size += TABLE_OFFSET.size
    return _Table(entries, at + size)


def _table_bytes(entries: list[tuple[int, int]], variable: bool) -> bytes:
    table = io.BytesIO()
    lazrs.write_chunk_table(table, entries, _table_kind(variable))
    return table.getvalue()


def _largest_table(chunks: int) -> int:
    return TABLE_HEAD.size + CODER_START_BYTES + chunks * MAX_ENTRY_BYTES + TABLE_OFFSET.size


def _table_kind(variable: bool) -> lazrs.LazVlr:
    """Of these settings, the table depends only on whether chunks vary in their number of points."""
    return lazrs.LazVlr.new_for_compression(0, 0, variable)


def _listed_chunks(
    file: BinaryIO, header: Header, settings: Settings, entries: list[tuple[int, int]], table_at: int
) -> list[Chunk]:
    at, left = header.points_at + TABLE_OFFSET.size, header.count
    if at + sum(size for _, size in entries) != table_at:
        raise damaged("its chunks do not end where their table begins")
    chunks = []
    for points, size in entries:
        if size > header.row_bytes:  # else it lacks even a first point: some writers end with an empty chunk
            if settings.compressor == LAYERED:
                chunk = _layered_chunk(file, header, settings, at, at + size)
            elif settings.has_variable_chunks:
                chunk = Chunk(at, size, points)
            else:
                chunk = Chunk(at, size, min(left, settings.chunk_points))
            if chunk.size != size:
                raise damaged("a chunk is shorter than the table says")
            if chunk.points or settings.compressor != LAYERED:
                chunks.append(chunk)
            left -= chunk.points
        at += size
    return chunks


def _scanned_chunks(file: BinaryIO, header: Header, settings: Settings, limit: int) -> list[Chunk]:
    """Without a table, each chunk is found where the one before it ends."""
    if settings.compressor != LAYERED and settings.has_variable_chunks:
        raise damaged("its chunks vary in size, and their table is missing")
    at, left = header.points_at + TABLE_OFFSET.size, header.count
    chunks = []
    while left > 0:
        if settings.compressor == LAYERED:
            chunk = _layered_chunk(file, header, settings, at, limit)
        else:
            points = min(left, settings.chunk_points)
            data = rows.read_at(file, at, min(limit - at, MAX_EXPANSION * points * header.row_bytes))
            chunk = Chunk(at, compression.measure(header, settings, data, points), points)
        chunks.append(chunk)
        at, left = at + chunk.size, left - chunk.points
    return chunks


def _after_empty_tables(file: BinaryIO, at: int, limit: int) -> int:
    """libLAS closes its compressor several times. Each further time leaves an offset and a table without chunks."""
    size = TABLE_OFFSET.size + TABLE_HEAD.size
    for start in range(at, min(limit - size + 1, at + rows.MAX_PADDING), size):
        if rows.read_at(file, start, size) != TABLE_OFFSET.pack(start + TABLE_OFFSET.size) + TABLE_HEAD.pack(0, 0):
            break
        at = start + size
    return at


def _layered_chunk(file: BinaryIO, header: Header, settings: Settings, at: int, limit: int) -> Chunk:
    """Such a chunk has one uncompressed point, its number of points, the sizes of its layers, and the layers."""
    layers = sum(LAYERS.get(item.type, item.size) for item in settings.items)
    head = struct.Struct(f"<{header.row_bytes}x I {layers}I")
    if at + head.size > limit:
        raise InputError(f"the file ends early, or is damaged: the header counts {header.count} points")
    points, *sizes = head.unpack(rows.read_at(file, at, head.size))
    end = at + head.size
    if end + sum(sizes) > limit:
        raise InputError("the file ends early, or is damaged: a layer of the LAZ data is longer than its chunk")
    for size in filter(None, sizes):
        _check_coder_start(rows.read_at(file, end, min(size, CODER_START_BYTES)))
        end += size
    return Chunk(at, end - at, points)


def _check_coder_start(data: bytes) -> None:
    """No arithmetic coder begins with the highest value, and on it the decoders read outside their tables."""
    if data.startswith(b"\xff" * CODER_START_BYTES):
        raise damaged("it has bytes that no compressor writes")


def _checked(chunks: list[Chunk], header: Header) -> list[Chunk]:
    held = sum(chunk.points for chunk in chunks)
    if held != header.count or not all(chunk.points > 0 for chunk in chunks):
        raise InputError(f"the header counts {header.count} points, but the LAZ data holds another number")
    if any(chunk.points >= VARIABLE_CHUNKS for chunk in chunks):
        raise InputError(f"a LAZ chunk is past the limit of {VARIABLE_CHUNKS - 1} points")
    return chunks
