"""PCD files of the Point Cloud Library. A cloud's metadata is its file's header.

A field with COUNT n becomes the properties name[0] to name[n-1]. Fields named _ are padding, and hold nothing.
"""

import io
import re
import struct
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

import numpy as np

from pcacodec.cloud import MAX_PROPERTIES, ChunkedCloud, Source, find_roles, make_dtype, properties_of
from pcacodec.errors import InputError, OutputError
from pcacodec.formats import rows

KEYWORDS = (b"VERSION", b"FIELDS", b"SIZE", b"TYPE", b"COUNT", b"WIDTH", b"HEIGHT", b"VIEWPOINT", b"POINTS", b"DATA")
ASCII, BINARY, COMPRESSED = b"ascii", b"binary", b"binary_compressed"
FIRST_COMMENT = b"# .PCD v0.7 - Point Cloud Data file format"
ORIGIN = b"0 0 0 1 0 0 0"
PADDING = b"_"
LZF_SIZES = struct.Struct("<II")  # compressed and not; they come before the compressed points
LZF_MAX_BYTES = 2**31 - 1
LZF_MAX_RATIO = 88  # three bytes repeat at most 264


class Field(NamedTuple):
    name: bytes
    kind: np.dtype
    length: int


class Header(NamedTuple):
    comments: list[bytes]
    fields: list[Field]
    width: int = 0
    height: int = 1
    viewpoint: bytes = ORIGIN
    encoding: bytes = BINARY

    @property
    def row(self) -> np.dtype:
        """A row of the file. Padding has names with a blank in them, which no field can have."""
        properties = []
        for number, (name, kind, length) in enumerate(self.fields):
            stem = f"padding {number}" if name == PADDING else rows.to_text(name)
            properties += [(name, kind) for name in rows.indexed_names(stem, length)]
        return make_dtype(properties)

    @property
    def has_viewpoint(self) -> bool:
        """The origin, however its numbers are spelled, stands for none."""
        return re.sub(rb"\.0*(?!\S)", b"", self.viewpoint) != ORIGIN

    def to_bytes(self) -> bytes:
        values = [
            b"0.7",
            b" ".join(field.name for field in self.fields),
            b" ".join(b"%d" % field.kind.itemsize for field in self.fields),
            b" ".join(field.kind.kind.upper().encode() for field in self.fields),
            b" ".join(b"%d" % field.length for field in self.fields),
            b"%d" % self.width,
            b"%d" % self.height,
            self.viewpoint,
            b"%d" % (self.width * self.height),
            self.encoding,
        ]
        return b"\n".join([*self.comments, *map(b" ".join, zip(KEYWORDS, values, strict=True)), b""])


def read(file: BinaryIO, size: int) -> ChunkedCloud:
    header = read_header(file)
    row, count = header.row, header.width * header.height
    chunks: Iterable[np.ndarray]
    if header.encoding == ASCII:
        from pcacodec.formats.text import TextRows

        text = TextRows(file)
        points = text.read_points(row, count, "points")
        text.finish(count, "points")
        row, chunks = points.dtype, rows.slices(points, size)
    elif header.encoding == COMPRESSED:
        chunks = rows.slices(_decompress(file, header, count), size)
    else:
        at, room = file.tell(), rows.bytes_left(file)
        rows.check_room(room, count, row.itemsize, "points")
        rows.check_padding(file, at + count * row.itemsize, at + room, count, "points")
        chunks = rows.binary_chunks(file, at, row, count, size)
    dtype = _without_padding(row)
    unpadded = rows.Repeatable(lambda: (rows.by_name(chunk, dtype) for chunk in chunks))
    return ChunkedCloud(dtype, count, unpadded, Source("pcd", header.to_bytes()), header.height > 1)


def write(file: BinaryIO, cloud: ChunkedCloud, count: int, ascii: bool) -> list[str]:
    header = read_header(io.BytesIO(cloud.source.metadata or with_comments([], cloud.dtype)))
    notes: list[str] = []
    if header.width * header.height != count:
        if header.height > 1:
            notes.append(f"the points no longer fill the {header.width} x {header.height} grid: written as one row")
        header = header._replace(width=count, height=1)
    compress = header.encoding == COMPRESSED and count * cloud.dtype.itemsize <= LZF_MAX_BYTES
    if header.encoding != BINARY or ascii or _without_padding(header.row) != cloud.dtype:
        header = header._replace(fields=_fields_of(cloud.dtype))
    binary_encoding = COMPRESSED if compress else BINARY
    header = header._replace(encoding=ASCII if ascii else binary_encoding)
    if any(cloud.dtype[name] == np.float64 for name in find_roles(cloud.dtype).position):
        notes.append("the positions are doubles, which Open3D and PCL misread in a PCD: `portable` makes them floats")
    file.write(header.to_bytes())
    if ascii:
        from pcacodec.formats.text import write_text

        write_text(file, cloud.chunks)
    elif compress:
        file.write(_compress(cloud.join().points, header))
    else:
        rows.write_binary(file, (rows.by_name(chunk, header.row) for chunk in cloud.chunks))
    return notes


def describe(metadata: bytes) -> tuple[list[bytes], list[str]]:
    """The text of the comments, and the names of what else only PCD holds."""
    if not metadata:
        return [], []
    header = read_header(io.BytesIO(metadata))
    only_here = []
    if header.height > 1:
        only_here.append(f"the {header.width} x {header.height} grid")
    if header.has_viewpoint:
        only_here.append("the viewpoint")
    return [line[1:].strip() for line in header.comments if b".PCD v" not in line], only_here


def depends_on_rows(cloud: ChunkedCloud) -> bool:
    header = read_header(io.BytesIO(cloud.source.metadata))
    return header.height > 1 and header.width * header.height == cloud.count


def for_new_points(cloud: ChunkedCloud, count: int) -> bytes:
    return cloud.source.metadata  # the writer mends the width


def with_comments(comments: list[bytes], dtype: np.dtype) -> bytes:
    return Header([FIRST_COMMENT, *(b"# " + text for text in comments)], _fields_of(dtype)).to_bytes()


def as_portable(metadata: bytes, comments: list[bytes], shift: np.ndarray) -> bytes:
    """The metadata of an uncompressed file with more comments, whose points have had `shift` subtracted."""
    header = read_header(io.BytesIO(metadata))
    if shift.any() and header.has_viewpoint:
        words = header.viewpoint.split()
        try:
            place = np.array([float(word) for word in words[:3]]) - shift
        except ValueError:
            raise OutputError(f"the viewpoint {rows.quoted(header.viewpoint)} cannot be shifted") from None
        header = header._replace(viewpoint=b" ".join([b"%r" % value for value in place.tolist()] + words[3:]))
    return header._replace(comments=header.comments + [b"# " + text for text in comments], encoding=BINARY).to_bytes()


def read_header(file: BinaryIO) -> Header:
    comments, entries = [], {}
    for number, line in rows.header_lines(file):
        keyword, *words = line.split()
        keyword = keyword.upper().replace(b"COLUMNS", b"FIELDS")
        if keyword.startswith(b"#"):
            comments.append(line)
        elif keyword not in KEYWORDS or keyword in entries or not words:
            raise InputError(f"line {number}: {rows.quoted(line)} is neither a new PCD header line nor DATA")
        else:
            entries[keyword] = words
        if keyword == b"DATA":
            return _interpret(comments, entries)
    raise InputError("the file ends early: the header has no DATA line")


def _interpret(comments: list[bytes], entries: dict[bytes, list[bytes]]) -> Header:
    numbers = {
        keyword: rows.parse_count(b" ".join(entries[keyword]), keyword.decode())
        for keyword in (b"WIDTH", b"HEIGHT", b"POINTS")
        if keyword in entries
    }
    width, height = numbers.get(b"WIDTH", numbers.get(b"POINTS")), numbers.get(b"HEIGHT", 1)
    if width is None:
        raise InputError("the header has neither WIDTH nor POINTS")
    if numbers.get(b"POINTS", width * height) != width * height:
        raise InputError(f"the header counts {numbers[b'POINTS']} POINTS, but WIDTH x HEIGHT is {width} x {height}")
    encoding = b" ".join(entries[b"DATA"]).lower()
    if encoding not in (ASCII, BINARY, COMPRESSED):
        raise InputError(f"unknown PCD encoding {rows.quoted(encoding)}")
    viewpoint = b" ".join(entries.get(b"VIEWPOINT", [ORIGIN]))
    header = Header(comments, _parse_fields(entries), width, height, viewpoint, encoding)
    find_roles(header.row)
    return header


def _parse_fields(entries: dict[bytes, list[bytes]]) -> list[Field]:
    names = entries.get(b"FIELDS", [])
    columns = [entries.get(b"SIZE", []), entries.get(b"TYPE", []), entries.get(b"COUNT", [b"1"] * len(names))]
    for keyword, column in zip(("SIZE", "TYPE", "COUNT"), columns, strict=True):
        if len(column) != len(names):
            raise InputError(f"the header has {len(names)} FIELDS, but {len(column)} entries in {keyword}")
    fields = []
    for name, size, letter, length in zip(names, *columns, strict=True):
        code = rows.to_text(letter.lower() + size)
        if code not in rows.TYPE_NAMES or code == "f2":
            raise InputError(f"field {rows.quoted(name)} has the unknown type {rows.quoted(letter + size)}")
        fields.append(Field(name, np.dtype("<" + code), rows.parse_count(length, "COUNT")))
    if sum(field.length for field in fields) > MAX_PROPERTIES:
        raise InputError(f"the fields have more values than the limit of {MAX_PROPERTIES} properties")
    return fields


def _fields_of(dtype: np.dtype) -> list[Field]:
    """A field for each property, except that name[0], name[1] and so on become one."""
    fields: list[Field] = []
    for name, kind in properties_of(dtype):
        word = rows.header_word(name, "PCD")
        if kind == np.float16 or word == PADDING:
            raise OutputError(f"PCD cannot hold a {rows.type_name(kind)} named {name}")
        stem = re.sub(rb"\[\d+\]$", b"", word)
        last = fields[-1] if fields else Field(b"", kind, 0)
        if word == stem + b"[1]" and last == Field(stem + b"[0]", kind, 1):
            fields[-1] = Field(stem, kind, 2)
        elif last.length > 1 and last.kind == kind and word == b"%s[%d]" % (last.name, last.length):
            fields[-1] = Field(stem, kind, last.length + 1)
        else:
            fields.append(Field(word, kind, 1))
    return fields


def _without_padding(row: np.dtype) -> np.dtype:
    return make_dtype([(name, kind) for name, kind in properties_of(row) if " " not in name])


def _field_bytes(points: np.ndarray, header: Header) -> list[np.ndarray]:
    """A view of each field as one opaque value a point: compressed files store field after field."""
    sizes = [field.kind.itemsize * field.length for field in header.fields if field.length]
    blocks = points.view([(f"f{number}", f"V{size}") for number, size in enumerate(sizes)])
    return [blocks[name] for name in blocks.dtype.names or ()]


def _decompress(file: BinaryIO, header: Header, count: int) -> np.ndarray:
    import lzf

    at = file.tell()
    end = at + rows.bytes_left(file)
    if not count:  # the two sizes are zero, if they are there
        rows.check_padding(file, at, end, count, "points")
        return np.empty(0, header.row)
    if at + LZF_SIZES.size > end:
        raise InputError("the file ends early, before its compressed points")
    packed_size, size = LZF_SIZES.unpack(file.read(LZF_SIZES.size))
    at += LZF_SIZES.size
    if at + packed_size > end:
        raise InputError("the file ends early, within its compressed points")
    if size != count * header.row.itemsize or size > min(packed_size * LZF_MAX_RATIO, LZF_MAX_BYTES):
        raise InputError(f"the header counts {count} points, but the compressed data has another size")
    rows.check_padding(file, at + packed_size, end, count, "points")
    try:
        data = lzf.decompress(rows.read_at(file, at, packed_size), size)
    except ValueError:
        data = None
    if data is None or len(data) != size:
        raise InputError("the compressed points are damaged")
    points, at = np.empty(count, header.row), 0
    for field in _field_bytes(points, header):
        field[:] = np.frombuffer(data, field.dtype, count, at)
        at += field.nbytes
    return points


def _compress(points: np.ndarray, header: Header) -> bytes:
    import lzf

    data = b"".join(np.ascontiguousarray(field).data for field in _field_bytes(points, header))
    room = len(data) + len(data) // 16 + 64  # LZF makes random bytes a little longer
    packed = lzf.compress(data, min(room, LZF_MAX_BYTES)) if data else b""
    return LZF_SIZES.pack(len(packed), len(data)) + packed
