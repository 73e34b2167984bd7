"""The header of a PLY file. It stays bytes throughout, so comments survive in any encoding."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from pcacodec.cloud import MAX_PROPERTIES, find_roles, make_dtype, properties_of
from pcacodec.errors import InputError, OutputError
from pcacodec.formats.rows import TYPE_NAMES, WORD, header_lines, header_word, parse_count, quoted, to_text, type_name

ASCII, LITTLE_ENDIAN, BIG_ENDIAN = b"ascii", b"binary_little_endian", b"binary_big_endian"
TYPES = {
    spelling.encode(): np.dtype("<" + code)
    for code, name in TYPE_NAMES.items()
    for spelling in (name, np.dtype(code).name)
    if code != "f2"
}
MESH_ELEMENTS = (b"face", b"faces", b"tristrips", b"polygon")


class Property(NamedTuple):
    name: bytes
    type: bytes
    count_type: bytes = b""  # of a list

    @property
    def kind(self) -> np.dtype:
        return TYPES[self.type]

    @property
    def line(self) -> bytes:
        return b"property " + (b"list %s " % self.count_type if self.count_type else b"") + self.type + b" " + self.name


class Element(NamedTuple):
    name: bytes
    rows: int
    properties: list[Property]
    comments: list[bytes]

    @property
    def has_lists(self) -> bool:
        return any(item.count_type for item in self.properties)

    @property
    def dtype(self) -> np.dtype:
        return make_dtype([(to_text(item.name), item.kind) for item in self.properties])

    @property
    def what(self) -> str:
        return f"{self.name.decode(errors='replace')} rows"


class Header(NamedTuple):
    encoding: bytes
    comments: list[bytes]
    elements: list[Element]

    @property
    def vertex(self) -> Element:
        return next(element for element in self.elements if element.name.lower() == b"vertex")

    @property
    def other_elements(self) -> list[Element]:
        vertex = self.vertex
        return [element for element in self.elements if element is not vertex]

    @property
    def all_comments(self) -> list[bytes]:
        return self.comments + [line for element in self.elements for line in element.comments]

    def with_vertices(self, dtype: np.dtype, count: int, encoding: bytes = LITTLE_ENDIAN) -> "Header":
        """This header for other points. Types keep their spelling."""
        old = self.vertex
        known = {(item.name, item.kind): item for item in old.properties}
        properties = []
        for name, kind in properties_of(dtype):
            word = header_word(name, "PLY")
            if kind == np.float16:
                raise OutputError(f"PLY cannot hold {name}, a 16-bit float")
            properties.append(known.get((word, kind), Property(word, type_name(kind).encode())))
        vertex = old._replace(rows=count, properties=properties)
        return Header(encoding, self.comments, [vertex if element is old else element for element in self.elements])

    def to_bytes(self) -> bytes:
        lines = [b"ply", b"format %s 1.0" % self.encoding, *self.comments]
        for element in self.elements:
            lines += [b"element %s %d" % (element.name, element.rows), *element.comments]
            lines += [item.line for item in element.properties]
        return b"\n".join([*lines, b"end_header\n"])


def plain_header(comments: list[bytes]) -> Header:
    return Header(LITTLE_ENDIAN, comments, [Element(b"vertex", 0, [], [])])


def read_header(file: BinaryIO) -> Header:
    """Reads and checks the header, and leaves the file at the first row."""
    lines = header_lines(file)
    if next(lines, (0, b""))[1].lower().split() != [b"ply"]:
        raise InputError("not a PLY file: its first line is not 'ply'")
    header = _parse(lines)
    _check_is_point_cloud(header)
    return header


def _parse(lines: Iterator[tuple[int, bytes]]) -> Header:
    encoding, declared = b"", 0
    comments: list[bytes] = []
    elements: list[Element] = []
    for number, line in lines:
        where, words = f"line {number}", WORD.findall(line) or [b""]
        keyword = words[0].lower()
        if keyword.startswith((b"comment", b"obj_info")):
            (elements[-1].comments if elements else comments).append(line)
        elif keyword == b"format" and len(words) == 3 and not encoding:
            encoding = words[1].lower()
            if encoding not in (ASCII, LITTLE_ENDIAN, BIG_ENDIAN) or words[2] not in (b"1.0", b"1", b"1,0"):
                raise InputError(f"{where}: unknown PLY format {quoted(b' '.join(words[1:]))}")
        elif keyword == b"element" and len(words) == 3:
            elements.append(Element(words[1], parse_count(words[2], where), [], []))
        elif keyword == b"property" and elements:
            elements[-1].properties.append(_parse_property(words, elements[-1], where))
        elif keyword == b"end_header" and len(words) == 1:
            if not encoding:
                raise InputError("the header has no format line")
            return Header(encoding, comments, elements)
        else:
            raise InputError(f"{where}: {quoted(line)} is neither a PLY header line nor end_header")
        declared += keyword in (b"element", b"property")
        if declared > 2 * MAX_PROPERTIES:
            raise InputError(f"{where}: more properties and elements than the limit of {MAX_PROPERTIES}")
    raise InputError("the file ends early: there is no end_header")


def _parse_property(words: list[bytes], element: Element, where: str) -> Property:
    is_list = len(words) == 5 and words[1].lower() == b"list"
    if not is_list and len(words) != 3:
        raise InputError(f"{where}: a property has a type and a one-word name, not {quoted(b' '.join(words[1:]))}")
    item = Property(words[-1], words[-2].lower(), words[2].lower() if is_list else b"")
    for spelling in filter(None, (item.type, item.count_type)):
        if spelling not in TYPES:
            raise InputError(f"{where}: unknown type {quoted(spelling)}")
    if is_list and TYPES[item.count_type].kind == "f":
        raise InputError(f"{where}: the length of a list must be an integer")
    if any(other.name == item.name for other in element.properties):
        raise InputError(f"{where}: duplicate property {item.name.decode(errors='replace')}")
    return item


def _check_is_point_cloud(header: Header) -> None:
    vertices = sum(element.name.lower() == b"vertex" for element in header.elements)
    if vertices != 1:
        raise InputError(f"the header has {vertices or 'no'} vertex elements; a point cloud has one")
    for element in header.elements:
        if element.rows and element.name.lower() in MESH_ELEMENTS:
            raise InputError(f"this is a mesh (it has {element.rows} faces), not a point cloud: export its vertices")
    names = {item.name.lower() for item in header.vertex.properties}
    if {b"f_dc_0", b"opacity"} <= names or {b"scale_0", b"rot_0", b"opacity"} <= names or b"packed_rotation" in names:
        raise InputError("this is a Gaussian splat, not a point cloud")
    for item in header.vertex.properties:
        if item.count_type:
            raise InputError(
                f"the vertices have a list property {item.name.decode(errors='replace')}, which cannot be coded"
            )
    find_roles(header.vertex.dtype)
