"""One chunk of LAZ points, compressed or decompressed by LASzip.

LASzip's binding takes only whole files, and rewrites their headers. So each chunk is wrapped in a small file of its
own. That file is in memory, since the binding swallows what a Python file object raises, even Ctrl-C.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import laszip
import numpy as np

from pcacodec.errors import InputError, OutputError, PcacodecError
from pcacodec.formats.las.header import COMPRESSED, LASZIP, Header, Record, read_front

CHUNK_POINTS = 50_000  # LASzip's own choice
TABLE_OFFSET = struct.Struct("<q")  # comes before the chunks
SETTINGS = struct.Struct("<H H I I I q q H")  # the fields of Settings, but the number of items for the items
ITEM = struct.Struct("<3H")
CODER_START_BYTES = 4  # what an arithmetic decoder reads before its first symbol
WORKING_MEMORY = 32 << 20  # more than LASzip needs for a chunk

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
    (record,) = read_front(_compressed_file(header, np.empty(0, np.uint8))).records
    return record


def compress(header: Header, points: np.ndarray) -> bytes:
    """One chunk, of up to CHUNK_POINTS points."""
    file = _compressed_file(header, np.ascontiguousarray(points).view(np.uint8))
    read_front(file)
    (table_at,) = TABLE_OFFSET.unpack(file.read(TABLE_OFFSET.size))
    if table_at <= file.tell():  # the binding swallowed a failed write, and this file is in memory
        raise MemoryError
    return file.read(table_at - file.tell())


def decompress(header: Header, settings: Settings, data: bytes, count: int) -> Iterator[np.ndarray]:
    """The bytes of a chunk's points, in pieces. It fails unless the points take up exactly the chunk."""
    if settings.compressor == LAYERED:  # such a chunk states its count and its length
        yield from _decompressed(header, settings, data, count, count)
        return
    # A pointwise chunk does not say where it ends. But the chunk after it begins with an uncompressed point, so a
    # marker put there comes back only if the decoder stands exactly at the end.
    marker = _marker(header)
    pieces = _decompressed(header, settings, data + marker + bytes(CODER_START_BYTES), count, count + 1)
    done = 0
    for piece in pieces:
        done += len(piece)
        if done > count * header.row_bytes:
            if piece[-len(marker) :].tobytes() != marker:
                raise _wrong_length(header)
            piece = piece[: -len(marker)]
        yield piece


def measure(header: Header, settings: Settings, data: bytes, count: int) -> int:
    """The length of the pointwise chunk with which `data` begins, found by what the decoder reads after it."""
    followed = data + _marker(header) + bytes(CODER_START_BYTES)
    for piece in _decompressed(header, settings, followed, count, count + 1):
        after = piece[-header.row_bytes :].tobytes()
    length = followed.find(after, header.row_bytes + CODER_START_BYTES)
    if not 0 < length <= len(data):
        raise _wrong_length(header)
    return length


def check_coder_start(data: bytes, at: int) -> None:
    """No encoder begins with the highest value, and on it the decoders read outside their tables."""
    if data[at : at + CODER_START_BYTES] == b"\xff" * CODER_START_BYTES:
        raise damaged("it has bytes that no compressor writes")


def damaged(cause: str) -> InputError:
    return InputError(f"the LAZ data is damaged: {cause}")


def _wrong_length(header: Header) -> InputError:
    return InputError(f"the header counts {header.count} points, but the LAZ data holds another number, or is damaged")


def _marker(header: Header) -> bytes:
    return (b"end of chunk" * header.row_bytes)[: header.row_bytes]


def _bare_header(header: Header) -> Header:
    # As LAS 1.4, because for 1.5 LASzip picks newer models, which other readers do not know yet.
    return Header.new(4, header.point_format, header.row_bytes)


def _compressed_file(header: Header, points: np.ndarray) -> io.BytesIO:
    file = io.BytesIO()
    with _failing_as(OutputError("LASzip cannot compress these points")):
        zipper = laszip.LasZipper(file, _bare_header(header).front())
        zipper.compress(points)
        zipper.done()
    file.seek(0)
    return file


def _decompressed(
    header: Header, settings: Settings, data: bytes, chunk_points: int, count: int
) -> Iterator[np.ndarray]:
    """`count` points from chunks of `chunk_points`. They come in pieces, so that a false count takes no memory."""
    compressor = LAYERED if settings.compressor == LAYERED else POINTWISE  # unchunked data is one pointwise chunk
    if compressor == POINTWISE:
        check_coder_start(data, header.row_bytes)
    wrapper = _bare_header(header)
    wrapper.format_byte |= COMPRESSED
    wrapper.records = [Record.make(LASZIP, settings._replace(compressor=compressor, chunk_points=chunk_points).pack())]
    front = wrapper.front()
    no_table = TABLE_OFFSET.pack(len(front))  # an offset that points at itself
    with _failing_as(_wrong_length(header)):
        unzipper = laszip.LasUnZipper(io.BytesIO(front + no_table + data))
        for start in range(0, count, CHUNK_POINTS + 1):
            piece = np.empty(min(CHUNK_POINTS + 1, count - start) * header.row_bytes, np.uint8)
            unzipper.decompress_into(piece)
            yield piece


@contextmanager
def _failing_as(failure: PcacodecError) -> Iterator[None]:
    try:
        yield
    except laszip.LaszipError:
        # LASzip reports a failed allocation as it does bad data. If memory is short, this raises MemoryError.
        np.empty(WORKING_MEMORY, np.uint8)
        raise failure from None
