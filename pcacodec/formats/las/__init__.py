"""LAS, LAZ and COPC files. The points are the file's own records; the metadata is the file without them."""

import io
from typing import BinaryIO

import numpy as np

from pcacodec.cloud import MAX_POINTS, ChunkedCloud, Source
from pcacodec.errors import InputError, OutputError
from pcacodec.formats import rows
from pcacodec.formats.las.header import (
    COMPRESSED,
    EXTRA_BYTES,
    LASTOOLS_INDEX,
    LASZIP,
    Header,
    Record,
    read_extended_records,
    read_front,
)
from pcacodec.formats.las.properties import WAVE_PACKET
from pcacodec.formats.las.tally import Tally

COPC_OWNERS = (b"copc", b"entwine")
PROJECTION_OWNERS = (b"LASF_Projection", b"liblas")
APPENDED_INDEX = Record.make(LASTOOLS_INDEX, b"")


def read(file: BinaryIO, size: int) -> ChunkedCloud:
    file_size = rows.bytes_left(file)
    header = read_front(file)
    if header.count > MAX_POINTS:
        raise InputError(f"the count {header.count} is past the limit of {MAX_POINTS}")
    record_count, records_at = header.declared_extended_records
    limit = records_at if record_count and records_at else file_size
    if not header.points_at <= limit <= file_size:
        raise InputError("the file ends early, or its LAS header is damaged: the extended records are not there")
    dtype, index_at = header.dtype, None
    if header.compressed:
        from pcacodec.formats.las import compression, laz

        settings = compression.read_settings(header)
        index_at = laz.find_appended_index(file, settings, file_size)
        located, points_end = laz.locate_chunks(file, header, settings, min(limit, index_at or limit))
        chunks = rows.Repeatable(lambda: rows.regrouped(laz.read_points(file, header, settings, located), size))
    else:
        rows.check_room(limit - header.points_at, header.count, dtype.itemsize, "points")
        points_end = header.points_at + header.count * dtype.itemsize
        chunks = rows.binary_chunks(file, header.points_at, dtype, header.count, size)
    _read_tail(file, header, points_end, index_at, file_size)

    # An index gives places in the file, so it cannot be kept. A record stays in its stead, to tell the writer: COPC's
    # first, or an empty one.
    header.records = [record for record in header.records if record.key != LASZIP]
    header.extended_records = [record for record in header.extended_records if record.owner not in COPC_OWNERS]
    if index_at:
        header.records.append(APPENDED_INDEX)
    # The order is that of acquisition, except in COPC, where it only serves the index.
    ordered = not any(record.owner in COPC_OWNERS for record in header.records)
    return ChunkedCloud(dtype, header.count, chunks, Source("las", header.to_metadata()), ordered)


def write(file: BinaryIO, cloud: ChunkedCloud, compress: bool) -> list[str]:
    """Writes from the start of a seekable file."""
    header = header_of(cloud)
    notes = _drop_indexes(header, "LAZ" if compress else "LAS")
    header.format_byte = header.point_format | (COMPRESSED if compress else 0)
    tally = Tally(header)
    chunks = (tally.add(np.ascontiguousarray(chunk)) for chunk in cloud.chunks)
    if compress:
        from pcacodec.formats.las import compression, laz

        header.records.append(compression.settings_record(header))
        file.write(header.front())
        laz.write_points(file, header, chunks)
    else:
        file.write(header.front())
        rows.write_binary(file, chunks)
    points_bytes = file.tell() - header.points_at
    notes += tally.update_header()
    file.write(header.back())
    file.seek(0)
    file.write(header.front(points_bytes))
    file.seek(0, io.SEEK_END)
    return notes


def header_of(cloud: ChunkedCloud) -> Header:
    header = Header.from_metadata(cloud.source.metadata)
    if cloud.dtype != header.dtype:
        raise OutputError("the cloud's properties are no longer those of its LAS header")
    return header


def describe(metadata: bytes) -> tuple[list[bytes], list[str]]:
    """Comments that say what the points mean, and the names of what only LAS holds."""
    from pcacodec.formats.las import gps_time

    header = Header.from_metadata(metadata)
    records = [record for record in header.records + header.extended_records if record.key != EXTRA_BYTES]
    others = [record for record in records if record.owner not in PROJECTION_OWNERS]
    only_here = ["the LAS header"]
    if len(others) < len(records):
        only_here.append("the coordinate system")
    if others:
        only_here.append(f"{len(others)} other LAS records")
    return gps_time.comments(header), only_here


def depends_on_rows(cloud: ChunkedCloud) -> bool:
    """A waveform belongs to one point, and is found only through it."""
    return all(name in (cloud.dtype.names or ()) for name, _ in WAVE_PACKET)


def for_new_points(cloud: ChunkedCloud, count: int) -> bytes:
    header = header_of(cloud)
    header.forget_counts()
    return header.to_metadata()


def was_compressed(metadata: bytes) -> bool:
    return read_front(io.BytesIO(metadata)).compressed


def without_appended_index(metadata: bytes) -> bytes:
    header = Header.from_metadata(metadata)
    header.records = [record for record in header.records if record != APPENDED_INDEX]
    return header.to_metadata()


def _read_tail(file: BinaryIO, header: Header, at: int, index_at: int | None, file_size: int) -> None:
    """Reads the extended records into the header, and refuses any byte after the points that nothing accounts for."""
    count, records_at = header.declared_extended_records
    if count and not records_at and not rows.is_padding(file, at, index_at or file_size):
        records_at = at  # some writers leave the offset at zero
    if count and records_at:
        rows.check_padding(file, at, records_at, header.count, "points")
        file.seek(records_at)
        header.extended_records = read_extended_records(file, count, header)
        at = file.tell()
    if index_at and index_at >= at:  # or else it was one of those records
        rows.check_padding(file, at, index_at, header.count, "points")
        file.seek(index_at)
        read_extended_records(file, 1, header)
        at = file.tell()
    rows.check_padding(file, at, file_size, header.count, "points")


def _drop_indexes(header: Header, format_name: str) -> list[str]:
    notes = []
    records = header.records + header.extended_records
    if any(record.owner in COPC_OWNERS for record in records):
        notes.append(f"the source was COPC; this is plain {format_name}, without its spatial index")
    if any(record.key == LASTOOLS_INDEX for record in records):
        notes.append("the source had a LAStools spatial index, which is left out: lasindex makes a new one")
    for kept in (header.records, header.extended_records):
        kept[:] = [record for record in kept if record.owner not in COPC_OWNERS and record.key != LASTOOLS_INDEX]
    return notes
