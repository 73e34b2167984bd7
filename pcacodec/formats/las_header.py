"""All of a LAS file but its points: the header and its variable-length records.

They are kept as bytes and only patched, because laspy rewrites what it parses: it sets a missing date to today's, and
reads only the first of several extra-bytes records.
"""

import io
import struct
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np

from pcacodec.cloud import LAS_SCALES_AT, make_dtype
from pcacodec.errors import InputError
from pcacodec.formats import rows

HEADER_SIZES = (227, 227, 227, 235, 375, 393)  # by minor version
FIELDS = {  # offset and type
    **{"encoding": (6, "H"), "version": (24, "2B"), "software": (58, "32s"), "size": (94, "H"), "points_at": (96, "I")},
    **{"records": (100, "I"), "format": (104, "B"), "row_bytes": (105, "H"), "short_counts": (107, "6I")},
    **{"placement": (LAS_SCALES_AT, "6d"), "bounds": (179, "6d"), "waveforms_at": (227, "Q")},
    **{"trailers_at": (235, "Q"), "trailers": (243, "I"), "long_counts": (247, "16Q")},
}
COMPRESSED = 0x80  # in the format byte
MAX_RECORDS = 1 << 16
LASZIP, EXTRA_BYTES, WAVEFORMS = (b"laszip encoded", 22204), (b"LASF_Spec", 4), (b"LASF_Spec", 65535)

# The groups of a point record, under laspy's names.
START = "X:i4 Y:i4 Z:i4 intensity:u2 bit_fields:u1 "
OLD = START + "raw_classification:u1 scan_angle_rank:i1 user_data:u1 point_source_id:u2 "
NEW = START + "classification_flags:u1 classification:u1 user_data:u1 scan_angle:i2 point_source_id:u2 gps_time:f8 "
TIME, RGB, NIR = "gps_time:f8 ", "red:u2 green:u2 blue:u2 ", "nir:u2 "
WAVE = "wavepacket_index:u1 wavepacket_offset:u8 wavepacket_size:u4 return_point_wave_location:f4 x_t:f4 y_t:f4 z_t:f4"
POINT_FORMATS = (
    *(OLD, OLD + TIME, OLD + RGB, OLD + TIME + RGB, OLD + TIME + WAVE, OLD + TIME + RGB + WAVE),
    *(NEW, NEW + RGB, NEW + RGB + NIR, NEW + WAVE, NEW + RGB + NIR + WAVE),
)
EXTRA_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
EXTRA_DESCRIPTOR = struct.Struct("<2xBB32s76x3d3d32x")  # type, options, name, scales, offsets
HAS_SCALE, HAS_OFFSET = 8, 16


class Record(NamedTuple):
    """A variable-length record, or an extended one that follows the points."""

    head: bytes
    data: bytes

    @classmethod
    def make(cls, key: tuple[bytes, int], data: bytes) -> "Record":
        return cls(struct.pack("<2x16sHH32x", *key, len(data)), data)

    @property
    def key(self) -> tuple[bytes, int]:
        return self.head[2:18].split(b"\0")[0], int.from_bytes(self.head[18:20], "little")


class Extra(NamedTuple):
    name: str
    kind: np.dtype
    scale: float = 1.0
    offset: float = 0.0


@dataclass
class Header:
    block: bytearray
    records: list[Record]
    gap: bytes  # between the records and the points
    trailers: list[Record]

    def __getitem__(self, name: str) -> tuple:
        at, layout = FIELDS[name]
        return struct.unpack_from("<" + layout, self.block, at)

    def set(self, name: str, *values: object) -> None:
        at, layout = FIELDS[name]
        struct.pack_into("<" + layout, self.block, at, *values)

    @property
    def minor_version(self) -> int:
        return self["version"][1]

    @property
    def point_format(self) -> int:
        return self["format"][0] & 0x3F

    @property
    def compressed(self) -> bool:
        return bool(self["format"][0] & COMPRESSED)

    @property
    def count(self) -> int:
        return (self.minor_version >= 4 and self["long_counts"][0]) or self["short_counts"][0]

    @property
    def trailers_at(self) -> int:
        return self["trailers_at" if self.minor_version >= 4 else "waveforms_at"][0]

    @property
    def dtype(self) -> np.dtype:
        return make_dtype(standard_properties(self.point_format) + [extra[:2] for extra in self.extras()])

    def extras(self) -> list[Extra]:
        """The properties after the standard ones, which fill the rest of each point record."""
        standard = standard_properties(self.point_format)
        room = self["row_bytes"][0] - sum(kind.itemsize for _, kind in standard)
        if room < 0:
            raise InputError(f"{self['row_bytes'][0]} bytes are too few for a point of format {self.point_format}")
        extras, taken = [], {name for name, _ in standard} | {"x", "y", "z"}
        descriptors = b"".join(record.data for record in self.records if record.key == EXTRA_BYTES)
        for at in range(0, len(descriptors) - EXTRA_DESCRIPTOR.size + 1, EXTRA_DESCRIPTOR.size):
            described = _described(*EXTRA_DESCRIPTOR.unpack_from(descriptors, at))
            size = sum(extra.kind.itemsize for extra in described)
            if not 0 < size <= room:
                break
            room -= size
            extras += described
        extras += [Extra(name, np.dtype("u1")) for name in rows.indexed_names("extra_bytes", room)]
        return [extra._replace(name=rows.unused_name(extra.name, taken)) for extra in extras]

    def front(self, points_bytes: int = 0) -> bytes:
        """What comes before the points, with offsets that suit `points_bytes` of them."""
        rest = b"".join(record.head + record.data for record in self.records) + self.gap
        self.set("records", len(self.records))
        self.set("points_at", len(self.block) + len(rest))
        at = len(self.block) + len(rest) + points_bytes
        if self.minor_version >= 4:
            self.set("trailers_at", at if self.trailers else 0)
            self.set("trailers", len(self.trailers))
        if self.minor_version >= 3:
            self.set("waveforms_at", 0)
        for record in self.trailers:
            if record.key == WAVEFORMS or self.minor_version == 3:
                self.set("waveforms_at", at)
            at += len(record.head) + len(record.data)
        return bytes(self.block) + rest

    def back(self) -> bytes:
        return b"".join(record.head + record.data for record in self.trailers)


def standard_properties(point_format: int) -> list[tuple[str, np.dtype]]:
    return [(item[:-3], np.dtype("<" + item[-2:])) for item in POINT_FORMATS[point_format].split()]


def read_header(file: BinaryIO) -> Header:
    size = rows.bytes_left(file)
    header = Header(bytearray(_take(file, HEADER_SIZES[0])), [], b"", [])
    (major, minor), (block_size,), (points_at,) = header["version"], header["size"], header["points_at"]
    if major != 1 or minor >= len(HEADER_SIZES):
        raise InputError(f"unknown LAS version {major}.{minor}")
    if header.point_format >= len(POINT_FORMATS):
        raise InputError(f"unknown LAS point format {header.point_format}")
    if not HEADER_SIZES[minor] <= block_size <= points_at:
        raise InputError(f"the LAS header is damaged: it claims {block_size} bytes, and points from byte {points_at}")
    if not ((np.abs(header["placement"]) < 1e100).all() and all(header["placement"][:3])):
        raise InputError("the LAS header is damaged: a scale is zero, or a scale or offset is out of range")
    header.block += _take(file, block_size - len(header.block))
    before_points = io.BytesIO(_take(file, points_at - block_size))
    header.records = _read_records(before_points, header["records"][0], "<H", rows.MAX_METADATA)
    header.gap = before_points.read()
    trailers = header["trailers"][0] if minor >= 4 else minor == 3 and header["encoding"][0] >> 1 & 1
    if trailers and header.trailers_at:
        if not points_at <= header.trailers_at <= size:
            raise InputError("the file ends early, or its LAS header is damaged: the extended records are not there")
        file.seek(header.trailers_at)
        header.trailers = _read_records(file, trailers, "<Q", rows.MAX_METADATA - points_at)
    return header


def _take(file: BinaryIO, size: int, limit: int = rows.MAX_METADATA) -> bytes:
    if size > limit:
        raise InputError(f"the LAS header and its records are past the limit of {rows.MAX_METADATA} bytes")
    if len(data := file.read(size)) < size:
        raise InputError("the file ends early, or is damaged: the LAS header or one of its records is cut short")
    return data


def _read_records(file: BinaryIO, count: int, length_layout: str, limit: int) -> list[Record]:
    if count > MAX_RECORDS:
        raise InputError(f"{count} LAS records are more than the limit of {MAX_RECORDS}")
    records = []
    for _ in range(count):
        head = _take(file, 52 + struct.calcsize(length_layout))
        records.append(Record(head, _take(file, struct.unpack_from(length_layout, head, 20)[0], limit)))
        limit -= len(head) + len(records[-1].data)
    return records


def _described(code: int, options: int, name: bytes, *numbers: float) -> list[Extra]:
    """The properties of one extra-bytes descriptor. Type 0 is `options` plain bytes; 11 to 30 are pairs and triples."""
    stem = name.split(b"\0")[0].decode(errors="replace") or "extra_bytes"
    if code == 0:
        return [Extra(item, np.dtype("u1")) for item in rows.indexed_names(stem, options)]
    if code > 30:
        return []
    kind = np.dtype("<" + EXTRA_TYPES[(code - 1) % 10])
    return [
        Extra(item, kind, numbers[at] if options & HAS_SCALE else 1.0, numbers[3 + at] if options & HAS_OFFSET else 0.0)
        for at, item in enumerate(rows.indexed_names(stem, (code + 9) // 10))
    ]
