"""Chunks of LAZ points, compressed and decompressed by LASzip.

LASzip's binding takes only whole files, and rewrites their headers. So each chunk is wrapped in a small file of its
own.
"""

import io
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pcacodec.errors import InputError, OutputError
from pcacodec.formats.las import laszip_worker, workers
from pcacodec.formats.las.header import COMPRESSED, LASZIP, Header, Record, read_front

CHUNK_POINTS = 50_000  # LASzip's own choice
TABLE_OFFSET = struct.Struct("<q")  # comes before the chunks
SETTINGS = struct.Struct("<H H I I I q q H")  # the fields of Settings, but the number of items for the items
ITEM = struct.Struct("<3H")
CODER_START_BYTES = 4  # what an arithmetic decoder reads before its first symbol

# The compressors. A pointwise chunk has one arithmetic coder; a layered one has a coder for each group of properties.
UNCHUNKED, POINTWISE, LAYERED = 1, 2, 3
VARIABLE_CHUNKS = 2**32 - 1  # in place of the points per chunk
WAVE_PACKET_ITEM = 9  # of the legacy point formats


class Item(NamedTuple):
    """A part of the point that has its own model."""

    type: int
    size: int
    version: int


class Settings(NamedTuple):
    """The data of the LASzip record."""

    compressor: int
    coder: int
    writer_version: int
    options: int
    chunk_points: int
    special_record_count: int  # extended records that LAStools appends, in any LAS version; -1 if there are none
    special_records_at: int
    items: list[Item]

    @classmethod
    def unpack(cls, data: bytes) -> "Settings":
        try:
            *fields, item_count = SETTINGS.unpack_from(data)
            items = [Item(*ITEM.unpack_from(data, SETTINGS.size + index * ITEM.size)) for index in range(item_count)]
        except struct.error:
            raise damaged("its LASzip record is missing or cut short") from None
        return cls._make([*fields, items])

    def pack(self) -> bytes:
        *fields, _ = self
        return SETTINGS.pack(*fields, len(self.items)) + b"".join(ITEM.pack(*item) for item in self.items)

    @property
    def has_variable_chunks(self) -> bool:
        return self.chunk_points in (VARIABLE_CHUNKS, 0)  # LAStools writes 0 in COPC

    @property
    def point_layout(self) -> list[tuple[int, int]]:
        return [(item.type, item.size) for item in self.items]


def read_settings(header: Header) -> Settings:
    """The file's settings, checked against its point format: LASzip trusts them."""
    settings = Settings.unpack(next((record.data for record in header.records if record.key == LASZIP), b""))
    if settings.point_layout != Settings.unpack(settings_record(header).data).point_layout:
        raise damaged("its points have another layout than the header says")
    compressors = (LAYERED,) if header.has_extended_format else (UNCHUNKED, POINTWISE)
    if settings.compressor not in compressors:
        raise InputError(f"unknown LAZ compressor {settings.compressor} for point format {header.point_format}")
    # lazrs labels its wave packets as version 2, which does not exist. They are version 1.
    items = [item._replace(version=1) if item.type == WAVE_PACKET_ITEM else item for item in settings.items]
    return settings._replace(items=items)


def settings_record(header: Header) -> Record:
    """The LASzip record that goes with the chunks that `compress` makes."""
    (empty_file,) = laszip_worker.compress(_bare_header(header).front(), b"")
    (record,) = read_front(io.BytesIO(empty_file)).records
    return record


def compress(header: Header, chunks: Iterable[np.ndarray]) -> Iterator[bytes]:
    """Each chunk of up to CHUNK_POINTS points, compressed."""
    front = _bare_header(header).front()
    tasks = (("compress", front, points.tobytes()) for points in chunks)
    for file in workers.run(tasks, OutputError("LASzip cannot compress these points")):
        points_at = read_front(io.BytesIO(file)).points_at
        (table_at,) = TABLE_OFFSET.unpack_from(file, points_at)
        if table_at <= points_at:  # the binding hides a failed write, and this file was in memory
            raise MemoryError("LASzip ran out of memory")
        yield file[points_at + TABLE_OFFSET.size : table_at]


def decompress(header: Header, settings: Settings, chunks: Iterable[tuple[bytes, int]]) -> Iterator[bytes]:
    """The points of chunks, each given with its count. It fails unless they take up exactly their chunk."""
    # A layered chunk states its count and its length. A pointwise one does not, but the chunk after it begins with an
    # uncompressed point. So a marker put there comes back only if the decoder stands exactly at the end.
    marker = b"" if settings.compressor == LAYERED else _marker(header)
    tasks = (
        ("decompress", _as_file(header, settings, data + marker, count), header.row_bytes, count, marker)
        for data, count in chunks
    )
    return workers.run(tasks, _wrong_length(header))


def measure(header: Header, settings: Settings, data: bytes, count: int) -> int:
    """The length of the pointwise chunk with which `data` begins, found by the point that is decoded after it."""
    marked = data + _marker(header)
    task = ("decompress", _as_file(header, settings, marked, count), header.row_bytes, count + 1, b"")
    (last_piece,) = deque(workers.run([task], _wrong_length(header)), maxlen=1)
    length = marked.find(last_piece[-header.row_bytes :], header.row_bytes + CODER_START_BYTES)
    if length < 0:
        raise _wrong_length(header)
    return length


def damaged(cause: str) -> InputError:
    return InputError(f"the LAZ data is damaged: {cause}")


def _wrong_length(header: Header) -> InputError:
    return InputError(f"the header counts {header.count} points, but the LAZ data is damaged or holds another number")


def _marker(header: Header) -> bytes:
    return (b"end of chunk" * header.row_bytes)[: header.row_bytes]


def _bare_header(header: Header) -> Header:
    # As LAS 1.4, because for 1.5 LASzip picks newer models, which other readers do not know yet.
    return Header.new(4, header.point_format, header.row_bytes)


def _as_file(header: Header, settings: Settings, data: bytes, chunk_points: int) -> bytes:
    """A LAZ file without a chunk table, whose first chunk begins `data`."""
    compressor = LAYERED if settings.compressor == LAYERED else POINTWISE  # unchunked data is one pointwise chunk
    wrapper = _bare_header(header)
    wrapper.format_byte |= COMPRESSED
    wrapper.records = [Record.make(LASZIP, settings._replace(compressor=compressor, chunk_points=chunk_points).pack())]
    front = wrapper.front()
    no_table = TABLE_OFFSET.pack(len(front))  # an offset that points at itself
    return front + no_table + data + bytes(CODER_START_BYTES)  # a decoder starts after a marker too
