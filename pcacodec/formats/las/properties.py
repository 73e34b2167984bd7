"""The properties of a LAS point: those of its point format, under laspy's names, and then its extra bytes."""

import struct
from typing import NamedTuple

import numpy as np

from pcacodec.errors import InputError
from pcacodec.formats import rows

# LAS 1.4 added the "extended" point formats, from this number on. Those below are the "legacy" formats.
FIRST_EXTENDED_FORMAT = 6

_START = [("X", "<i4"), ("Y", "<i4"), ("Z", "<i4"), ("intensity", "<u2"), ("bit_fields", "u1")]
_TIME = [("gps_time", "<f8")]
_LEGACY = [
    *_START,
    ("raw_classification", "u1"),
    ("scan_angle_rank", "i1"),
    ("user_data", "u1"),
    ("point_source_id", "<u2"),
]
_EXTENDED = [
    *_START,
    ("classification_flags", "u1"),
    ("classification", "u1"),
    ("user_data", "u1"),
    ("scan_angle", "<i2"),
    ("point_source_id", "<u2"),
    *_TIME,
]
_RGB = [("red", "<u2"), ("green", "<u2"), ("blue", "<u2")]
_NIR = [("nir", "<u2")]
WAVE_PACKET = [
    ("wavepacket_index", "u1"),
    ("wavepacket_offset", "<u8"),
    ("wavepacket_size", "<u4"),
    ("return_point_wave_location", "<f4"),
    ("x_t", "<f4"),
    ("y_t", "<f4"),
    ("z_t", "<f4"),
]
POINT_FORMATS = {
    0: _LEGACY,
    1: _LEGACY + _TIME,
    2: _LEGACY + _RGB,
    3: _LEGACY + _TIME + _RGB,
    4: _LEGACY + _TIME + WAVE_PACKET,
    5: _LEGACY + _TIME + _RGB + WAVE_PACKET,
    6: _EXTENDED,
    7: _EXTENDED + _RGB,
    8: _EXTENDED + _RGB + _NIR,
    9: _EXTENDED + WAVE_PACKET,
    10: _EXTENDED + _RGB + _NIR + WAVE_PACKET,
}

# An extra-bytes record is a list of descriptors. Each has a data type, option bits, a name and, for each of up to
# three values, a no-data value, a scale and an offset. The minimum, the maximum and the description are skipped.
DESCRIPTOR = struct.Struct("<2x B B 32s 4x 24s 48x 24s 24s 32x")
OPTIONS_AT = 3
MAX_NAME_BYTES = 32
HAS_NO_DATA, HAS_MIN, HAS_MAX, HAS_SCALE, HAS_OFFSET = 1, 2, 4, 8, 16
# Data types 1 to 10. Types 11 to 20 are pairs of these, and 21 to 30 triples.
DATA_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
UNTYPED = 0  # plain bytes, whose number stands in place of the option bits
MAX_VALUES = 3


class Extra(NamedTuple):
    """A property in the extra bytes. A stored value v means v * scale + offset, unless it is `no_data`."""

    name: str
    kind: np.dtype
    scale: float = 1.0
    offset: float = 0.0
    no_data: np.generic | None = None


def standard_properties(point_format: int) -> list[tuple[str, np.dtype]]:
    return [(name, np.dtype(kind)) for name, kind in POINT_FORMATS[point_format]]


def extra_properties(point_format: int, row_bytes: int, descriptors: bytes) -> list[Extra]:
    """The properties that fill a point after the standard ones. Bytes that nothing describes are extra_bytes[n]."""
    standard = standard_properties(point_format)
    room = row_bytes - sum(kind.itemsize for _, kind in standard)
    if room < 0:
        raise InputError(f"{row_bytes} bytes are too few for a point of format {point_format}")
    extras = []
    for at in _descriptor_starts(descriptors):
        described = _described(*DESCRIPTOR.unpack_from(descriptors, at))
        size = sum(extra.kind.itemsize for extra in described)
        if not 0 < size <= room:
            break
        room -= size
        extras += described
    extras += _plain_bytes("extra_bytes", room)
    taken = {name for name, _ in standard} | {"x", "y", "z"}
    return [extra._replace(name=rows.unused_name(extra.name, taken)) for extra in extras]


def make_descriptor(name: str, kind: np.dtype) -> bytes:
    data_type = DATA_TYPES.index(kind.str[1:]) + 1
    return DESCRIPTOR.pack(data_type, 0, name.encode(), b"", b"", b"")


def without_ranges(descriptors: bytes) -> bytes:
    """The descriptors, no longer claiming a minimum or a maximum."""
    result = bytearray(descriptors)
    for at in _descriptor_starts(descriptors):
        data_type, *_ = DESCRIPTOR.unpack_from(descriptors, at)
        if data_type != UNTYPED:
            result[at + OPTIONS_AT] &= ~(HAS_MIN | HAS_MAX)
    return bytes(result)


def split_descriptors(descriptors: bytes) -> list[tuple[bytes, int]]:
    """Each descriptor, with the number of properties that it describes."""
    pieces = [descriptors[at : at + DESCRIPTOR.size] for at in _descriptor_starts(descriptors)]
    return [(piece, len(_described(*DESCRIPTOR.unpack(piece)))) for piece in pieces]


def _descriptor_starts(descriptors: bytes) -> range:
    return range(0, len(descriptors) - DESCRIPTOR.size + 1, DESCRIPTOR.size)


def _plain_bytes(name: str, count: int) -> list[Extra]:
    return [Extra(item, np.dtype("u1")) for item in rows.indexed_names(name, count)]


def _described(data_type: int, options: int, name: bytes, no_data: bytes, scales: bytes, offsets: bytes) -> list[Extra]:
    """The properties of one descriptor, or none if its data type is unknown."""
    stem = name.split(b"\0")[0].decode(errors="replace") or "extra_bytes"
    if data_type == UNTYPED:
        return _plain_bytes(stem, options)
    further_values, type_index = divmod(data_type - 1, len(DATA_TYPES))
    if further_values >= MAX_VALUES:
        return []
    kind = np.dtype("<" + DATA_TYPES[type_index])
    return [
        Extra(
            item,
            kind,
            scale=np.frombuffer(scales, "<f8")[index] if options & HAS_SCALE else 1.0,
            offset=np.frombuffer(offsets, "<f8")[index] if options & HAS_OFFSET else 0.0,
            # It is stored in the 64-bit type of the same kind.
            no_data=np.frombuffer(no_data, f"<{kind.kind}8")[index] if options & HAS_NO_DATA else None,
        )
        for index, item in enumerate(rows.indexed_names(stem, 1 + further_values))
    ]
