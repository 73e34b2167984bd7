"""LAS, LAZ and COPC files. The points are the file's own records; the metadata is the file without them."""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from pcacodec.cloud import MAX_POINTS, ChunkedCloud, Source
from pcacodec.errors import InputError, OutputError
from pcacodec.formats import rows
from pcacodec.formats.las_header import (
    COMPRESSED,
    EXTRA_BYTES,
    LASZIP,
    Header,
    Record,
    read_header,
    standard_properties,
)

COPC_OWNERS = (b"copc", b"entwine")
PROJECTION_OWNERS = (b"LASF_Projection", b"liblas")
UNCHUNKED = 1  # the oldest LASzip compressor
MAX_PARALLEL_CHUNK = 1 << 27  # bytes of points; the parallel decompressor holds whole chunks


def read(file: BinaryIO, size: int) -> ChunkedCloud:
    file_size = rows.bytes_left(file)
    header = read_header(file)
    dtype, count, (at,) = header.dtype, header.count, header["points_at"]
    end = header.trailers_at if header.trailers else file_size
    if count > MAX_POINTS:
        raise InputError(f"the count {count} is past the limit of {MAX_POINTS}")
    if header.compressed:
        chunks = _decompress(file, header, end, size)
    else:
        rows.check_room(end - at, count, dtype.itemsize, "points")
        file.seek(at + count * dtype.itemsize)
        if end - file.tell() >= dtype.itemsize:
            rows.check_padding(file, end - file.tell(), count, "points")
        chunks = rows.binary_chunks(file, at, dtype, count, size)
    # COPC's index gives places in the file, so it cannot be kept. Its first record stays, to tell the writer.
    header.records = [record for record in header.records if record.key != LASZIP]
    header.trailers = [record for record in header.trailers if record.key[0] not in COPC_OWNERS]
    # The order is that of acquisition, except in COPC, where it only serves the index.
    ordered = not any(record.key[0] in COPC_OWNERS for record in header.records)
    return ChunkedCloud(dtype, count, chunks, Source("las", header.front() + header.back()), ordered)


def write(file: BinaryIO, cloud: ChunkedCloud, compress: bool) -> list[str]:
    """Writes from the start of a seekable file."""
    header = read_header(io.BytesIO(cloud.source.metadata))
    if cloud.dtype != header.dtype:
        raise OutputError("the cloud's properties are no longer those of its LAS header")
    plain = [record for record in header.records if record.key[0] not in COPC_OWNERS]
    notes = [f"the source was COPC; this is plain {'LAZ' if compress else 'LAS'}, without its spatial index"]
    notes, header.records = notes * (plain != header.records), plain
    header.set("format", header.point_format | COMPRESSED * compress)
    tally = _Tally(header)
    if compress:
        _compress(file, header, map(tally.add, cloud.chunks))
    else:
        file.write(header.front())
        rows.write_binary(file, map(tally.add, cloud.chunks))
    points_bytes = file.seek(0, io.SEEK_END) - header["points_at"][0]
    file.write(header.back())
    tally.update_header()
    file.seek(0)
    file.write(header.front(points_bytes))
    file.seek(0, io.SEEK_END)
    return notes


def describe(metadata: bytes) -> tuple[list[bytes], list[str]]:
    """No comments, and the names of what only LAS holds."""
    header = read_header(io.BytesIO(metadata))
    keys = [record.key for record in header.records + header.trailers if record.key != EXTRA_BYTES]
    others = sum(owner not in PROJECTION_OWNERS for owner, _ in keys)
    only_here = ["the LAS header"] + ["the coordinate system"] * (others < len(keys))
    return [], only_here + [f"{others} other LAS records"] * (others > 0)


def was_compressed(metadata: bytes) -> bool:
    return read_header(io.BytesIO(metadata)).compressed


class _Tally:
    """Counts and bounds of the points written. The header's own stand unless these points contradict them."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.by_return = np.zeros(16, np.int64)
        self.extremes: list[list[int]] = []

    def add(self, chunk: np.ndarray) -> np.ndarray:
        if len(chunk):
            mask = 15 if self.header.point_format >= 6 else 7
            self.by_return += np.bincount(chunk["bit_fields"] & mask, minlength=16)
            self.extremes += [[extreme(chunk[axis]) for axis in "XYZ"] for extreme in (np.min, np.max)]
        return chunk

    def update_header(self) -> None:
        header, count = self.header, int(self.by_return.sum())
        scale, offset = np.reshape(header["placement"], (2, 3))
        corners = np.array(self.extremes) * scale + offset if count else np.zeros((1, 3))
        high, low = np.reshape(header["bounds"], (3, 2)).T
        if count != header.count or not np.all((low - abs(scale) <= corners) & (corners <= high + abs(scale))):
            header.set("bounds", *np.stack([corners.max(0), corners.min(0)], 1).flat)
        if count == header.count:
            return
        if header.minor_version >= 4:
            header.set("long_counts", count, *self.by_return[1:])
        elif count >= 2**32:
            raise OutputError(f"LAS 1.{header.minor_version} cannot hold {count} points")
        short = header.point_format < 6 and count < 2**32
        header.set("short_counts", *([count, *self.by_return[1:6]] if short else [0] * 6))


def _compress(file: BinaryIO, header: Header, chunks: Iterable[np.ndarray]) -> None:
    import lazrs

    extra_bytes = header["row_bytes"][0] - np.dtype(standard_properties(header.point_format)).itemsize
    settings = lazrs.LazVlr.new_for_compression(header.point_format, extra_bytes)
    header.records.append(Record.make(LASZIP, settings.record_data()))
    file.write(header.front())
    try:
        compressor = lazrs.ParLasZipCompressor(file, settings)
        compressor.reserve_offset_to_chunk_table()
        for chunk in chunks:
            compressor.compress_many(np.ascontiguousarray(chunk).view(np.uint8))
        compressor.done()
    except lazrs.LazrsError as error:
        file.write(bytes(1 << 20))  # lazrs hides the system's error; if the disk is full, this raises it
        raise OutputError(f"cannot write the compressed points: {error}") from None


def _decompress(file: BinaryIO, header: Header, end: int, size: int) -> Iterable[np.ndarray]:
    """Checks the chunk table now, and decompresses later."""
    import lazrs

    dtype, count, (at,) = header.dtype, header.count, header["points_at"]
    settings = next((record.data for record in header.records if record.key == LASZIP), b"")
    if not count and end - at <= 16 + dtype.itemsize:
        return []
    with _as_damage():
        if lazrs.LazVlr(settings).item_size() != dtype.itemsize:
            raise InputError("the LAZ data is damaged: its points have another size than the header says")
        parallel = settings[0] != UNCHUNKED and _largest_chunk(file, header, settings, end) <= MAX_PARALLEL_CHUNK

    def chunks() -> Iterator[np.ndarray]:
        file.seek(at)
        with _as_damage():
            decompressor = (lazrs.ParLasZipDecompressor if parallel else lazrs.LasZipDecompressor)(file, settings)
        step = min(size, MAX_PARALLEL_CHUNK // dtype.itemsize)  # a false count fails before it takes much memory
        for start in range(0, count, step):
            chunk = np.empty(min(step, count - start), dtype)
            with _as_damage():
                decompressor.decompress_many(chunk.view(np.uint8))
            yield chunk

    return rows.Repeatable(chunks)


def _largest_chunk(file: BinaryIO, header: Header, settings: bytes, end: int) -> int:
    """The decompressed bytes of the largest chunk, once the chunk table agrees with the header and the file's size."""
    import lazrs

    (at,), (row_bytes,), count = header["points_at"], header["row_bytes"], header.count
    table_at = _number_at(file, at, "<q")
    if table_at == -1:  # written to a pipe: the last eight bytes say where the table is
        table_at = _number_at(file, file.seek(-8, io.SEEK_END), "<q")
    if not at + 8 <= table_at <= end - 8:
        raise InputError("the file ends early, or is damaged: the LAZ chunk table is not there")
    if _number_at(file, table_at + 4, "<I") > (table_at - at) // row_bytes + 1:
        raise InputError("the LAZ data is damaged: it counts more chunks than it has room for")
    file.seek(at)
    table = lazrs.read_chunk_table(file, lazrs.LazVlr(settings))
    if sum(size for _, size in table) > table_at - at:
        raise InputError("the LAZ data is damaged: its chunks are longer than the file")
    counts = [points for points, _ in table]
    most = sum(counts)
    least = most if lazrs.LazVlr(settings).uses_variable_size_chunks() else sum(counts[:-1])
    if header.point_format >= 6:
        least = most = _count_layered(file, at + 8, table, row_bytes, settings)
    if not least <= count <= most:
        held = least if least == most else f"{least} to {most}"
        raise InputError(f"the header counts {count} points, but the LAZ data holds {held}")
    return max(counts, default=0) * row_bytes


def _count_layered(file: BinaryIO, at: int, table: list[tuple[int, int]], row_bytes: int, settings: bytes) -> int:
    """A chunk of the newer formats begins with one plain point, its count and the sizes of its layers."""
    layers_of = {10: 9, 11: 1, 12: 2, 13: 1}  # by item; extra bytes have one each
    layers = sum(layers_of.get(item, size) for item, size, _ in struct.iter_unpack("<3H", settings[34:]))
    total = 0
    for _, size in table:
        if size:
            file.seek(at + row_bytes)
            count, *sizes = struct.unpack(f"<{1 + layers}I", file.read(4 + 4 * layers))
            if sum(sizes) > size:
                raise InputError("the LAZ data is damaged: a layer is longer than its chunk")
            total, at = total + count, at + size
    return total


def _number_at(file: BinaryIO, at: int, layout: str) -> int:
    file.seek(at)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))[0]


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in lazrs is no Exception, and its class cannot be imported.
        if isinstance(error, struct.error) or type(error).__name__ in ("LazrsError", "PanicException"):
            raise InputError(f"the LAZ data is damaged or ends early: {error}") from None
        raise
