"""All of a LAS file but its points: the header and its variable-length records.

They are kept as bytes and only patched, because laspy rewrites what it parses: it sets a missing date to today's, and
reads only the first of several extra-bytes records.
"""

import io
import struct
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from pcacodec.cloud import LAS_SCALES_AT, make_dtype
from pcacodec.errors import InputError
from pcacodec.formats.las.properties import (
    FIRST_EXTENDED_FORMAT,
    POINT_FORMATS,
    Extra,
    extra_properties,
    standard_properties,
)
from pcacodec.stream.limits import MAX_METADATA

HEADER_SIZES = {0: 227, 1: 227, 2: 227, 3: 235, 4: 375, 5: 393}  # by minor version
MAX_RECORDS = 1 << 16
MAX_RECORD_BYTES = 2**16 - 1  # of the data of a record before the points
MAX_PLACEMENT = 1e100  # of a scale or an offset, so that world units stay finite

# Bits of the format byte.
POINT_FORMAT_BITS = 0x3F
COMPRESSED = 0x80
# Bits of the global encoding.
STANDARD_GPS_TIME = 1  # else times are seconds of the week
INTERNAL_WAVEFORMS = 2
WKT = 16  # the extended point formats must set it
HAS_TIME_OFFSET = 64

# The head of a record: the owner, the record's number, the length of its data and a description.
RECORD_HEAD = struct.Struct("<2x 16s H H 32x")
EXTENDED_RECORD_HEAD = struct.Struct("<2x 16s H Q 32x")
RECORD_KEY = struct.Struct("<2x 16s H")
DESCRIPTION_BYTES = 32

# Records that mean something here, as owner and number.
LASZIP = (b"laszip encoded", 22204)
EXTRA_BYTES = (b"LASF_Spec", 4)
WAVEFORMS = (b"LASF_Spec", 65535)
LASTOOLS_INDEX = (b"LAStools", 30)


class Record(NamedTuple):
    """A variable-length record (VLR), or an extended one (EVLR) that follows the points."""

    head: bytes
    data: bytes

    @classmethod
    def make(cls, key: tuple[bytes, int], data: bytes) -> "Record":
        return cls(RECORD_HEAD.pack(*key, len(data)), data)

    def with_data(self, data: bytes) -> "Record":
        """The head keeps its description."""
        length_bytes = len(self.head) - RECORD_KEY.size - DESCRIPTION_BYTES
        length = len(data).to_bytes(length_bytes, "little")
        return Record(self.head[: RECORD_KEY.size] + length + self.head[-DESCRIPTION_BYTES:], data)

    @property
    def key(self) -> tuple[bytes, int]:
        owner, number = RECORD_KEY.unpack_from(self.head)
        return owner.split(b"\0")[0], number

    @property
    def owner(self) -> bytes:
        return self.key[0]


class _Field:
    """An attribute of Header that lives in its bytes. A layout of several values reads as a tuple."""

    def __init__(self, at: int, layout: str) -> None:
        self.at, self.layout = at, struct.Struct("<" + layout)

    def __get__(self, header: "Header", owner: type) -> Any:
        values = self.layout.unpack_from(header.block, self.at)
        return values[0] if len(values) == 1 else values

    def __set__(self, header: "Header", value: Any) -> None:
        values = value if isinstance(value, tuple) else (value,)
        self.layout.pack_into(header.block, self.at, *values)


@dataclass
class Header:
    block: bytearray  # the public header block
    records: list[Record] = field(default_factory=list)
    gap: bytes = b""  # between the records and the points
    extended_records: list[Record] = field(default_factory=list)

    global_encoding = _Field(6, "H")
    major_version = _Field(24, "B")
    minor_version = _Field(25, "B")
    system = _Field(26, "32s")
    software = _Field(58, "32s")
    creation_day_and_year = _Field(90, "2H")
    block_size = _Field(94, "H")
    points_at = _Field(96, "I")
    record_count = _Field(100, "I")
    format_byte = _Field(104, "B")
    row_bytes = _Field(105, "H")
    legacy_count = _Field(107, "I")
    legacy_count_by_return = _Field(111, "5I")
    scales = _Field(LAS_SCALES_AT, "3d")
    offsets = _Field(155, "3d")
    bounds = _Field(179, "6d")  # the largest and the smallest x, then y, then z
    # From LAS 1.3 on:
    waveforms_at = _Field(227, "Q")
    # From LAS 1.4 on:
    extended_records_at = _Field(235, "Q")
    extended_record_count = _Field(243, "I")
    long_count = _Field(247, "Q")
    long_count_by_return = _Field(255, "15Q")
    # From LAS 1.5 on:
    latest_and_earliest_time = _Field(375, "2d")
    time_offset = _Field(391, "H")  # in millions of seconds

    @classmethod
    def new(cls, minor_version: int, point_format: int, row_bytes: int) -> "Header":
        size = HEADER_SIZES[minor_version]
        header = cls(bytearray(b"LASF".ljust(size, b"\0")))
        header.major_version, header.minor_version = 1, minor_version
        header.block_size, header.format_byte, header.row_bytes = size, point_format, row_bytes
        header.scales = (1.0, 1.0, 1.0)
        return header

    @property
    def point_format(self) -> int:
        return self.format_byte & POINT_FORMAT_BITS

    @property
    def has_extended_format(self) -> bool:
        return self.point_format >= FIRST_EXTENDED_FORMAT

    @property
    def compressed(self) -> bool:
        return bool(self.format_byte & COMPRESSED)

    @property
    def count(self) -> int:
        return (self.minor_version >= 4 and self.long_count) or self.legacy_count

    @property
    def declared_extended_records(self) -> tuple[int, int]:
        """How many there are, and where. LAS 1.3 has only one, for waveforms."""
        if self.minor_version >= 4:
            return self.extended_record_count, self.extended_records_at
        if self.minor_version == 3 and self.global_encoding & INTERNAL_WAVEFORMS:
            return 1, self.waveforms_at
        return 0, 0

    @property
    def dtype(self) -> np.dtype:
        """The points as a cloud holds them.

        Extra bytes that only an extended record describes stay plain bytes here, as they are in released streams.
        """
        return self.dtype_with(self.extras(self.records))

    @property
    def all_extras(self) -> list[Extra]:
        """The properties in the extra bytes, also those that only an extended record describes."""
        return self.extras(self.records + self.extended_records)

    def dtype_with(self, extras: list[Extra]) -> np.dtype:
        return make_dtype(standard_properties(self.point_format) + [(extra.name, extra.kind) for extra in extras])

    def extras(self, records: list[Record]) -> list[Extra]:
        """The properties in the extra bytes, as these records describe them."""
        descriptors = b"".join(record.data for record in records if record.key == EXTRA_BYTES)
        return extra_properties(self.point_format, self.row_bytes, descriptors)

    def forget_counts(self) -> None:
        """Makes this a new header, for which the writer counts the points and finds their ranges."""
        self.legacy_count = 0
        if self.minor_version >= 4:
            self.long_count = 0

    def front(self, points_bytes: int = 0) -> bytes:
        """What comes before the points. The header's offsets are set to suit `points_bytes` of them."""
        rest = _joined(self.records) + self.gap
        self.record_count = len(self.records)
        self.points_at = len(self.block) + len(rest)
        at = self.points_at + points_bytes
        if self.minor_version >= 4:
            self.extended_records_at = at if self.extended_records else 0
            self.extended_record_count = len(self.extended_records)
        if self.minor_version >= 3:
            self.waveforms_at = 0
        for record in self.extended_records:
            if record.key == WAVEFORMS or self.minor_version == 3:
                self.waveforms_at = at
            at += len(record.head) + len(record.data)
        return bytes(self.block) + rest

    def back(self) -> bytes:
        """What comes after the points."""
        return _joined(self.extended_records)

    def to_metadata(self) -> bytes:
        """The file without its points."""
        return self.front() + self.back()

    @classmethod
    def from_metadata(cls, metadata: bytes) -> "Header":
        file = io.BytesIO(metadata)
        header = read_front(file)
        count, at = header.declared_extended_records
        if at:
            header.extended_records = read_extended_records(file, count, header)
        return header


def read_front(file: BinaryIO) -> Header:
    """Reads and checks all that comes before the points."""
    header = Header(bytearray(_take(file, HEADER_SIZES[0])))
    if header.major_version != 1 or header.minor_version not in HEADER_SIZES:
        raise InputError(f"unknown LAS version {header.major_version}.{header.minor_version}")
    if header.point_format not in POINT_FORMATS:
        raise InputError(f"unknown LAS point format {header.point_format}")
    if not HEADER_SIZES[header.minor_version] <= header.block_size <= header.points_at:
        raise InputError(
            f"the LAS header is damaged: it claims {header.block_size} bytes, and points from byte {header.points_at}"
        )
    if not (all(header.scales) and all(abs(number) < MAX_PLACEMENT for number in header.scales + header.offsets)):
        raise InputError("the LAS header is damaged: a scale is zero, or a scale or offset is out of range")
    header.block += _take(file, header.block_size - len(header.block))
    before_points = io.BytesIO(_take(file, header.points_at - header.block_size))
    header.records = _read_records(before_points, header.record_count, RECORD_HEAD, MAX_METADATA)
    header.gap = before_points.read()
    return header


def read_extended_records(file: BinaryIO, count: int, header: Header) -> list[Record]:
    """The next `count` records, within the room for metadata that `header` has left."""
    return _read_records(file, count, EXTENDED_RECORD_HEAD, MAX_METADATA - header.points_at)


def _joined(records: list[Record]) -> bytes:
    return b"".join(record.head + record.data for record in records)


def _take(file: BinaryIO, size: int, limit: int = MAX_METADATA) -> bytes:
    if size > limit:
        raise InputError(f"the LAS header and its records are past the limit of {MAX_METADATA} bytes")
    if len(data := file.read(size)) < size:
        raise InputError("the file ends early, or is damaged: the LAS header or one of its records is cut short")
    return data


def _read_records(file: BinaryIO, count: int, head_layout: struct.Struct, limit: int) -> list[Record]:
    if count > MAX_RECORDS:
        raise InputError(f"{count} LAS records are more than the limit of {MAX_RECORDS}")
    records = []
    for _ in range(count):
        head = _take(file, head_layout.size)
        _owner, _number, length = head_layout.unpack(head)
        records.append(Record(head, _take(file, length, limit)))
        limit -= len(head) + length
    return records
